"""Finds the files beside a user's file that it imports, so that a run notices when one of them is edited."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentbench.core.files import file_digest


def neighbour_digests(file: Path) -> dict[str, str]:
    """The hash of each neighbour that the file imports, directly or through another, by its path from the folder."""
    folder = file.parent
    found, waiting = {file}, [file]
    while waiting:
        further = {path for path in _imported_by(waiting.pop(), folder) if path.is_file()} - found
        found |= further
        waiting += further
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in sorted(found - {file})}


def _imported_by(file: Path, folder: Path) -> Iterator[Path]:
    """Every file that an import could mean, whether or not it is there."""
    nodes: list[ast.AST] = []
    # A neighbour that does not parse fails where it is imported, with its line.
    with suppress(SyntaxError, ValueError):
        nodes += ast.walk(ast.parse(file.read_bytes()))
    for node in nodes:
        if isinstance(node, ast.Import):
            start, names = folder, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level < len(file.relative_to(folder).parts):
            start = file.parents[node.level - 1] if node.level else folder
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for parts in (name.split(".") for name in names if not name.startswith("agentbench")):
            for length in range(1, len(parts) + 1):
                yield start.joinpath(*parts[:length]).with_suffix(".py")
                yield start.joinpath(*parts[:length], "__init__.py")
