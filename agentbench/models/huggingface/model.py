"""A Hugging Face vision-language model in this process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from agentbench.core.errors import InputError, Outage, missing_extra
from agentbench.core.frozen import Frozen
from agentbench.core.model import ModelSettings, Reply, Request
from agentbench.core.model_back_end import BackEnd
from agentbench.models.huggingface.checkpoint import OFFLINE_HINT, adapter_identity, revision

if TYPE_CHECKING:
    from agentbench.models.huggingface.generation import Generator


class Engine(Frozen):
    """`auto` is the checkpoint's own precision on a GPU, and float32 on a CPU."""

    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    revision: str | None = None
    image_splitting: bool = False


class InProcessModel(BackEnd):
    prefix = "hf"
    description = "a Hugging Face ID or folder, in this process"
    Engine = Engine
    uses = ("adapter",)
    abilities = frozenset({"choice"})

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self._engine = self.engine
        if settings.adapter and not find_spec("peft"):
            raise missing_extra("a LoRA adapter", "tune")
        self._settings = settings
        self._identity = {
            "name": settings.name,
            **self._engine.model_dump(),
            "revision": revision(settings.target, self._engine.revision),
            **adapter_identity(settings),
        }
        # One thread: the model takes every core or the whole GPU, and its prefix cache is not shared.
        self._thread = ThreadPoolExecutor(1, "model")
        self._generator: Generator | None = None

    @property
    def identity(self) -> dict[str, Any]:
        return self._identity

    async def start(self) -> None:
        self._generator = await asyncio.wrap_future(self._thread.submit(self._load))
        self._identity["dtype"] = self._generator.precision

    def _load(self) -> "Generator":
        from agentbench.models.huggingface.generation import Generator, load_model

        try:
            options = self._engine.model_dump()
            return Generator(*load_model(self._settings.target, adapter=self._settings.adapter, **options))
        except (OSError, ValueError, ImportError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:240]
            raise InputError(
                f"{self._settings.name} did not load as a vision-language model: {cause}; {OFFLINE_HINT}"
            ) from None

    def estimate_input(self, request: Request) -> int:
        assert self._generator
        return self._generator.estimate(request)

    async def complete(self, request: Request) -> Reply:
        assert self._generator
        try:
            return await asyncio.wrap_future(self._thread.submit(self._generator, request))
        except (RuntimeError, ValueError, IndexError, MemoryError) as error:
            raise Outage(f"the model failed: {type(error).__name__}: {str(error)[:240]}") from None

    async def close(self) -> None:
        if self._generator:
            self._generator.stop.set()
            await asyncio.wrap_future(self._thread.submit(self._generator.release))
        self._thread.shutdown(wait=False, cancel_futures=True)
