"""Frozen image encoders: timm, Hugging Face, the vision tower of an MLLM, or a RETFound checkpoint.

This is the only tool module that imports torch, so the others import it where they use it.
"""

import argparse
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from agentbench.core.errors import InputError
from agentbench.core.files import require
from agentbench.core.image import Array

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_loading = threading.Lock()


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(wanted: bool = True) -> torch.autocast:
    """bfloat16 nearly doubles the speed where the hardware has it, and is far slower where it does not."""
    gpu = torch.cuda.is_available()
    native = torch.cuda.is_bf16_supported() if gpu else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device().type, dtype=torch.bfloat16, enabled=native and wanted)


class Encoder:
    """`name` is timm:NAME, hf:ID_OR_FOLDER or retfound:FILE. `size` is the side that it was made for."""

    def __init__(self, name: str) -> None:
        kind, _, target = name.partition(":")
        loaders = {"timm": self._timm, "hf": self._hugging_face, "retfound": self._retfound}
        if kind not in loaders or not target:
            raise InputError(f"encoder {name!r}: expected timm:NAME, hf:ID_OR_FOLDER or retfound:FILE")
        self.name, self.size, self._kind = name, 224, kind
        self._mean, self._spread = IMAGENET
        try:
            self._model = loaders[kind](target).to(device()).eval()
        except InputError:
            raise
        except Exception as error:  # each library has its own, for a wrong name and for no network
            raise InputError(f"encoder {name} did not load: {' '.join(str(error).split())[:200]}") from None
        # Tells apart two checkpoints under one name, such as a folder that was trained further.
        self.identity = f"{name} {sum(float(p.detach().abs().sum()) for p in self._model.parameters()):.6g}"

    @property
    def takes_any_size(self) -> bool:
        """DINOv2 fits its positions to the image. Most other transformers take their own size only."""
        return self._kind == "hf" and self._model.config.model_type.startswith("dinov2")

    def _timm(self, target: str) -> Any:
        import timm

        model = timm.create_model(target, pretrained=True, num_classes=0)
        config = timm.data.resolve_model_data_config(model)
        self.size, self._mean, self._spread = config["input_size"][-1], config["mean"], config["std"]
        return model

    def _hugging_face(self, target: str) -> Any:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        whole = transformers.AutoModel.from_pretrained(target, dtype="float32")
        processor = transformers.AutoImageProcessor.from_pretrained(target)
        self._mean, self._spread = processor.image_mean, processor.image_std
        towers = (getattr(whole, part, None) for part in ("vision_model", "vision_tower", "visual"))
        if (model := next(filter(None, towers), None)) is None:
            return whole
        self.size = getattr(model.config, "image_size", 448)
        if hasattr(processor, "merge_size"):
            self._kind, self._processor = "patches", processor
        return model

    def _retfound(self, target: str) -> Any:
        """A masked autoencoder's ViT. Its shape is read from the checkpoint, and its decoder left out."""
        from timm.models.vision_transformer import VisionTransformer

        with torch.serialization.safe_globals([argparse.Namespace]):
            saved = torch.load(require(Path(target)), map_location="cpu", weights_only=True)
        state = saved.get("model", saved)
        width, _, patch, _ = state["patch_embed.proj.weight"].shape
        self.size = patch * round((state["pos_embed"].shape[1] - 1) ** 0.5)
        depth = 1 + max(int(key.split(".")[1]) for key in state if key.startswith("blocks."))
        model = VisionTransformer(
            self.size, patch, num_classes=0, embed_dim=width, depth=depth, num_heads=max(1, width // 64)
        )
        state = {key.replace("fc_norm.", "norm."): value for key, value in state.items()}
        if missing := model.load_state_dict(state, strict=False).missing_keys:
            raise InputError(f"{target}: the checkpoint lacks {missing[0]}")
        return model

    @torch.inference_mode()
    def tokens(self, views: Sequence[Array], *, fast: bool = False) -> Array:
        """Square RGB views to batch x token x feature. `fast` allows bfloat16."""
        scaled = (np.stack(views) / 255 - self._mean) / self._spread
        pixels = torch.from_numpy(scaled.astype(np.float32)).permute(0, 3, 1, 2).to(device())
        with mixed_precision(fast):
            if self._kind == "patches":
                cut = self._processor(images=list(views), return_tensors="pt").to(device())
                flat = self._model(cut["pixel_values"], cut["image_grid_thw"]).last_hidden_state
                output = flat.reshape(len(views), -1, flat.shape[-1])
            elif self._kind == "hf":
                output = self._model(pixel_values=pixels).last_hidden_state
            else:
                output = self._model.forward_features(pixels)
        if output.ndim == 4:
            channels_last = getattr(self._model, "output_fmt", "") == "NHWC"
            output = output.flatten(1, 2) if channels_last else output.flatten(2).transpose(1, 2)
        return np.asarray(output.float().cpu().numpy())


def pooled(tokens: Array) -> Array:
    """The first token, which is the class token where there is one, beside the mean of all."""
    return np.concatenate([tokens[..., 0, :], tokens.mean(axis=-2)], axis=-1)


def encoder(name: str) -> Encoder:
    with _loading:
        return _opened(name)


@cache
def _opened(name: str) -> Encoder:
    return Encoder(name)
