"""Generation with transformers. An image is encoded and prefilled once, however many questions it is asked."""

import copy
import gc
import inspect
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from PIL import Image
from torch.nn.attention import SDPBackend, sdpa_kernel

from agentbench.core.image import Picture
from agentbench.core.model import Message, Reply, Request

# Their positions are plain token counts, so a cached prefix can be continued. Qwen-VL's depend on the image.
PREFIX_ARCHITECTURES = ("idefics3", "smolvlm", "llava")
KEPT_PREFIXES = 6
# Not cuDNN's, which plans anew for each length of sequence: the first arm to reach a length would pay for all.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def load_model(
    name: str,
    *,
    dtype: str = "auto",
    revision: str | None = None,
    image_splitting: bool = False,
    adapter: str | None = None,
) -> tuple[Any, Any]:
    """The model, on a GPU if there is one, and its processor."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    processor = transformers.AutoProcessor.from_pretrained(name, revision=revision)
    if hasattr(getattr(processor, "image_processor", None), "do_image_splitting"):
        processor.image_processor.do_image_splitting = image_splitting
    model = transformers.AutoModelForImageTextToText.from_pretrained(
        name, revision=revision, dtype="float32" if (dtype, device) == ("auto", "cpu") else dtype
    )
    if adapter:
        from peft import PeftModel

        model = PeftModel.from_pretrained(model, adapter).merge_and_unload()
    return model.to(device).eval(), processor


def chat_text(processor: Any, messages: Sequence[Message]) -> str:
    turns = [
        {
            "role": "user" if message.role == "tool" else message.role,
            "content": [
                *({"type": "image"} for _ in message.images),
                {"type": "text", "text": _inert(processor, message.text)},
            ],
        }
        for message in messages
    ]
    return str(processor.apply_chat_template(turns, add_generation_prompt=True))


def _inert(processor: Any, text: str) -> str:
    """A control token in a prompt or an earlier reply stays text."""
    for token in (getattr(processor, "image_token", ""), *processor.tokenizer.all_special_tokens):
        if len(token := str(token)) > 1 and token in text:
            text = text.replace(token, f"{token[0]} {token[1:]}")
    return text


@dataclass(frozen=True)
class _Prefix:
    """The tokens up to the end of the first image, their attention cache, and what computing it took."""

    ids: list[int]
    cache: Any
    seconds: float


class Generator:
    def __init__(self, model: Any, processor: Any) -> None:
        self.stop = threading.Event()
        self.precision = str(model.dtype).removeprefix("torch.")
        self._model, self._processor = model, processor
        self._counter = copy.deepcopy(processor)
        self._prefixes: OrderedDict[tuple[str, str], _Prefix] = OrderedDict()
        self._image_tokens: dict[tuple[int, int], int] = {}
        named = inspect.signature(model.prepare_inputs_for_generation).parameters
        self._cache_argument = "cache" if "cache" in named else "past_key_values"
        ends = model.generation_config.eos_token_id
        self._ends = list({*(ends if isinstance(ends, list) else [ends]), processor.tokenizer.eos_token_id} - {None})

    def estimate(self, request: Request) -> int:
        """Runs on the event loop, with a tokenizer of its own."""
        text = self._counter.tokenizer(chat_text(self._counter, request.messages))["input_ids"]
        return len(text) + sum(self._tokens_of(image) for image in request.images)

    def _tokens_of(self, image: Picture) -> int:
        if (size := (image.width, image.height)) not in self._image_tokens:
            text = chat_text(self._counter, [Message("", (image,))])
            whole = self._counter(text=[text], images=[[Image.new("RGB", size)]])["input_ids"][0]
            self._image_tokens[size] = len(whole) - len(self._counter.tokenizer(text)["input_ids"])
        return self._image_tokens[size]

    @torch.inference_mode()
    @sdpa_kernel(ATTENTION)
    def __call__(self, request: Request) -> Reply:
        text, pictures = chat_text(self._processor, request.messages), request.images
        reusable = len(pictures) == 1 and self._model.config.model_type in PREFIX_ARCHITECTURES
        prefix, rest = self._prefix(text, pictures[0]) if reusable else (None, "")
        start = time.perf_counter()
        if prefix:
            ids = prefix.ids + self._processor.tokenizer(rest, add_special_tokens=False)["input_ids"]
            tokens = torch.tensor([ids], device=self._model.device)
            inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
            inputs[self._cache_argument] = copy.deepcopy(prefix.cache)
        else:
            inputs = self._encode(text, pictures)
        length = inputs["input_ids"].shape[1]
        torch.manual_seed(request.seed)
        sampling = {"temperature": request.temperature, "top_k": 0, "top_p": 1.0} if request.temperature else {}
        new = self._model.generate(
            **inputs,
            **sampling,
            do_sample=bool(request.temperature),
            max_new_tokens=request.max_tokens,
            eos_token_id=self._ends,
            prefix_allowed_tokens_fn=self._held_to(request.choices, length) if request.choices else None,
            stopping_criteria=[lambda ids, scores: torch.tensor([self.stop.is_set()], device=ids.device)],
        )[0, length:].tolist()
        return Reply(
            text=self._processor.tokenizer.decode(new, skip_special_tokens=True).strip(),
            truncated=new[-1] not in self._ends,
            input_tokens=length,
            output_tokens=len(new),
            # Every call is charged for its image, so that no arm gains by running after another.
            seconds=round(time.perf_counter() - start + (prefix.seconds if prefix else 0), 4),
        )

    def _encode(self, text: str, pictures: Sequence[Picture]) -> dict[str, Any]:
        images = [[Image.fromarray(picture.pixels) for picture in pictures]] if pictures else None
        start_token = self._processor.tokenizer.bos_token
        inputs = self._processor(
            text=[text],
            images=images,
            return_tensors="pt",
            add_special_tokens=not (start_token and text.startswith(start_token)),
        )
        return dict(inputs.to(self._model.device, self._model.dtype))

    def _prefix(self, text: str, picture: Picture) -> tuple[_Prefix, str]:
        """The cut is at a control token, so the halves tokenize as the whole does."""
        before, token, rest = text.partition(str(self._processor.image_token))
        key = (before, picture.digest)
        if key not in self._prefixes:
            start = time.perf_counter()
            inputs = self._encode(before + token, [picture])
            cache = self._model(**inputs, use_cache=True, logits_to_keep=1).past_key_values
            self._prefixes[key] = _Prefix(inputs["input_ids"][0].tolist(), cache, time.perf_counter() - start)
            if len(self._prefixes) > KEPT_PREFIXES:
                self._prefixes.popitem(last=False)
        self._prefixes.move_to_end(key)
        return self._prefixes[key], rest

    def _held_to(self, choices: Sequence[str], length: int) -> Callable[[int, torch.Tensor], list[int]]:
        paths = [
            self._processor.tokenizer(lead + choice, add_special_tokens=False)["input_ids"]
            for choice in choices
            for lead in ("", " ")
        ]

        def allowed(batch: int, ids: torch.Tensor) -> list[int]:
            done = ids[length:].tolist()
            onward = [path[len(done) :] for path in paths if path[: len(done)] == done]
            return [token for path in onward for token in (path[:1] or self._ends)] or self._ends

        return allowed

    def release(self) -> None:
        """Free the GPU for the next model."""
        self._model = None
        self._prefixes.clear()
        gc.collect()
        torch.cuda.empty_cache()
