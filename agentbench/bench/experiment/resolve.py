"""Finds and checks the models, tools and weights that an experiment names."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from agentbench.bench.experiment.config import Experiment
from agentbench.bench.store.schema import Trained
from agentbench.core.errors import InputError, unknown
from agentbench.core.files import file_digest, read_json, require
from agentbench.core.model import Model, ModelSettings
from agentbench.core.registry import BACK_ENDS, NO_MODEL, load, load_own
from agentbench.core.tool import Tool
from agentbench.tools.glaucoma.calibration import FILE, calibration
from agentbench.tools.imaging.fingerprint import Fingerprints
from agentbench.tools.imaging.networks import SHIPPED, network, weights_file

# What each network must give, so that a user's own file is refused before the run and not in every case.
NETWORKS = {
    "landmarks": (),
    "outline": (),
    "lesions": ("levels",),
    "grade": ("encoder", "size"),
    "diseases": ("encoder", "size", "classes"),
    "evidence": ("encoder", "size"),
}
ADAPTER_RECORD = "trained-on.json"


def model_settings(experiment: Experiment) -> dict[str, ModelSettings]:
    """By the name that arms use: the model's own, with its adapter if it has one."""
    models: dict[str, ModelSettings] = {}
    for name in experiment.prices.keys() - {settings.name for settings in experiment.models}:
        raise unknown("model under prices", name, [settings.name for settings in experiment.models])
    if experiment.base_url and not any(settings.back_end == "openai" for settings in experiment.models):
        raise InputError("--base-url is for a served model; name it with --model openai:NAME")
    for settings in experiment.models:
        if settings.name != NO_MODEL and (settings.back_end not in BACK_ENDS or not settings.target):
            target = settings.target or ("NAME" if settings.back_end in BACK_ENDS else settings.name)
            raise unknown("model", settings.name, [NO_MODEL, *(f"{kind}:{target}" for kind in BACK_ENDS)])
        urls = settings.base_url or (experiment.base_url if settings.back_end == "openai" else ())
        prices = settings.prices or experiment.prices.get(settings.name)
        name = f"{settings.name}+{Path(settings.adapter).resolve().name}" if settings.adapter else settings.name
        if name in models:
            raise InputError(f"the model {name} is named twice")
        if experiment.max_dollars is not None and settings.back_end == "openai" and not prices:
            raise InputError(f"a spending cap needs the prices of {name}; give them under prices in a config")
        if settings.back_end == "vllm" and not (experiment.cluster or "local:").startswith("local:"):
            raise InputError(f"{name} would listen on this machine only; on a cluster, serve it and use openai:")
        models[name] = settings.model_copy(update={"base_url": urls, "prices": prices})
    return models


def build_model(settings: ModelSettings) -> Model | None:
    return None if settings.name == NO_MODEL else load(BACK_ENDS[settings.back_end])(settings)


def own_tool(name: str) -> tuple[Tool[Any], str]:
    tool, digest = load_own("tool", name)
    if not isinstance(tool, Tool):
        raise InputError(f"{name} is a {type(tool).__name__}, not an agentbench.Tool")
    return tool, digest


def trained_files(folder: Path | None) -> dict[str, Trained]:
    names = [FILE, *(f"{name}.onnx" for name in NETWORKS)]
    if folder is not None and not any((require(folder) / name).is_file() for name in names):
        raise InputError(f"{folder}: holds none of {', '.join(names)}")
    for name, keys in NETWORKS.items():
        if (path := weights_file(f"{name}.onnx", folder)).parent != SHIPPED:
            own, shipped = network(name, folder), network(name, None)
            if missing := [key for key in keys if key not in own.about]:
                raise InputError(f"{path}: its metadata lacks {missing[0]}; make it with agentbench train {name}")
            if not keys and (len(own.outputs), own.input_shape[0]) != (len(shipped.outputs), shipped.input_shape[0]):
                raise InputError(
                    f"{path}: needs {shipped.input_shape[0]} input channels and {len(shipped.outputs)} outputs"
                )
    return {
        name: Trained(
            digest=file_digest(weights_file(name, folder)), sources=tuple(_about(name, folder).get("sources", ()))
        )
        for name in names
        if weights_file(name, folder).exists()
    }


def _about(name: str, folder: Path | None) -> dict[str, Any]:
    if name == FILE:
        return calibration(folder).model_dump(include={"sources", "fingerprints"})
    if name == ADAPTER_RECORD:
        return dict(read_json(folder / name)) if folder and (folder / name).exists() else {}
    return dict(network(name.removesuffix(".onnx"), folder).about) if name.removesuffix(".onnx") in NETWORKS else {}


@lru_cache(maxsize=32)
def training_images(name: str, folder: Path | None, digest: str) -> Fingerprints:
    """`digest` keeps a file that was trained again from being taken for the old one."""
    return Fingerprints(_about(name, folder).get("fingerprints", []))
