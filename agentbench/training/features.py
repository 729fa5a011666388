"""An encoder's features for many views, cached on disk by encoder and pixels."""

import io
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

import numpy as np

from agentbench.core.files import cache_folder, json_digest, write_whole
from agentbench.core.image import Array, Picture
from agentbench.tools.imaging.encoder import Encoder, pooled
from agentbench.training.card import Say

BATCH = 8


def extract(encoder: Encoder, views: Iterable[Array], say: Say, *, tokens: bool = False) -> Array:
    """A row for each view: its pooled features, or all its tokens."""
    folder = cache_folder() / "features" / json_digest([encoder.identity, tokens])
    rows: list[Array] = []
    remaining = iter(views)
    while batch := list(islice(remaining, BATCH)):
        paths = [folder / f"{Picture(view).digest}.npy" for view in batch]
        found = {}
        for path in paths:
            with suppress(OSError, ValueError, EOFError):
                found[path] = np.load(path)
        if new := {path: view for path, view in zip(paths, batch, strict=True) if path not in found}:
            computed = encoder.tokens(list(new.values()), fast=True)
            for path, row in zip(new, computed if tokens else pooled(computed), strict=True):
                found[path] = row.astype(np.float16 if tokens else np.float32)
                np.save(buffer := io.BytesIO(), found[path])
                with suppress(OSError):
                    write_whole(path, buffer.getvalue())
        rows += [found[path] for path in paths]
        if len(rows) % (50 * BATCH) == 0:
            say(f"{len(rows)} images encoded")
    return np.stack(rows)
