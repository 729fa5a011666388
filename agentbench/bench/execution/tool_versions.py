"""Gives each tool whose results may be kept across runs a version that changes whenever its results could."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import agentbench.core
import agentbench.tools
from agentbench.bench.execution.executor import WorkerConfig
from agentbench.bench.experiment.resolve import own_tool
from agentbench.core.files import file_digest, json_digest
from agentbench.core.tool import Tool


def tool_versions(
    config: WorkerConfig, built_in: Mapping[str, Tool[Any]], own: Mapping[str, Tool[Any]]
) -> dict[Tool[Any], str]:
    """A user's tool may depend on anything, so it gets one only if it states a version of its own."""
    digests = {name: trained.digest for name, trained in config.trained.items()}
    own_code = {tool.name: digest for tool, digest in map(own_tool, config.tools)}
    # A tool may read a trained file that it does not declare, such as an encoder that several share.
    shared = [_code_version(), digests]
    versions = {tool: json_digest([shared, tool.name, tool.version]) for tool in built_in.values()}
    for tool in own.values():
        if tool.version:
            versions[tool] = json_digest([shared, tool.name, tool.version, own_code[tool.name]])
    return versions


@cache
def _code_version() -> str:
    folders = [Path(package.__path__[0]) for package in (agentbench.tools, agentbench.core)]
    sources = [file_digest(path) for folder in folders for path in sorted(folder.rglob("*.py"))]
    return json_digest([sources, cv2.__version__, np.__version__])
