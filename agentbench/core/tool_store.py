"""Keeps tool results on disk, across runs. A store that cannot be read or written only costs time."""

import os
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from diskcache import Cache, Timeout

from agentbench.core.errors import InputError
from agentbench.core.tool import Tool

FOLDER = "tools"
LIMIT_VARIABLE = "AGENTBENCH_TOOL_CACHE_MB"
# Holds the results for all of FunBench's 16,348 images.
DEFAULT_LIMIT_MB = 4096
DISK_FAULTS = (OSError, sqlite3.Error, Timeout)


def size_limit() -> int:
    """In bytes. Past it, the oldest results go."""
    text = os.environ.get(LIMIT_VARIABLE, "").strip() or str(DEFAULT_LIMIT_MB)
    if not text.isdecimal():
        raise InputError(f"{LIMIT_VARIABLE} is {text!r}; give a whole number of megabytes")
    return int(text) * 2**20


class ToolStore:
    """`versions` has the tools whose results may be kept."""

    def __init__(self, folder: Path, versions: Mapping[Tool[Any], str]) -> None:
        self.versions = versions
        self._cache: Cache | None = None
        with suppress(*DISK_FAULTS):
            self._cache = Cache(folder, timeout=1, size_limit=size_limit())

    def get(self, key: str) -> Any:
        # Unpickling a damaged entry can raise anything.
        with suppress(Exception):
            return None if self._cache is None else self._cache.get(key)
        return None

    def put(self, key: str, value: object) -> None:
        # So can pickling a user's result.
        with suppress(Exception):
            if self._cache is not None:
                self._cache.set(key, value)

    def close(self) -> None:
        if self._cache is not None:
            self._cache.close()
