"""Finds and runs the ONNX networks. A file in the user's weights folder replaces the shipped one."""

import json
from functools import lru_cache
from pathlib import Path

from agentbench.core.errors import InputError
from agentbench.core.image import Array

SHIPPED = Path(__file__).parents[1] / "weights"
METADATA_KEY = "agentbench"


def weights_file(name: str, folder: Path | None) -> Path:
    return folder / name if folder and (folder / name).exists() else SHIPPED / name


class Network:
    """Maps a batch of views to its outputs. `about` is what training recorded in the file."""

    def __init__(self, source: Path | bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # One for a view and one for its mirror image. Cases already run side by side, so more would gain nothing.
        options.intra_op_num_threads = 2
        # An idle thread would otherwise spin against the language model.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            place = source if isinstance(source, Path) else "network"
            raise InputError(f"{place}: not a usable ONNX network ({str(error).splitlines()[0]})") from None
        self._input = self._session.get_inputs()[0]
        self.input_shape: list[int] = self._input.shape[1:]
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]
        self.about = json.loads(self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "{}"))

    @property
    def size(self) -> int:
        return self.input_shape[-1]

    def __call__(self, batch: Array) -> list[Array]:
        return list(self._session.run(None, {self._input.name: batch}))


def network(name: str, folder: Path | None) -> Network:
    path = weights_file(f"{name}.onnx", folder)
    return _opened(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=16)
def _opened(path: Path, modified: int) -> Network:
    return Network(path)
