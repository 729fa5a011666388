"""Reads a YAML config, within limits that keep a hostile or broken one from filling the memory."""

from pathlib import Path
from typing import Any

import yaml

from agentbench.core.errors import InputError
from agentbench.core.files import read_text

MAX_CHARS, MAX_DEPTH, MAX_VALUES = 2**20, 32, 100_000
# These keys name cells, columns, folders or cases. YAML would read yes as True, 007 as 7 and 1.10 as 1.1.
NAMING = ("where", "column", "columns", "classes", "case", "cases", "task", "tasks", "sheet", "split")


def read_yaml(path: Path) -> Any:
    if len(text := read_text(path).replace("\xa0", " ")) > MAX_CHARS:
        raise InputError(f"{path}: larger than the limit of {MAX_CHARS >> 20} MB for a config")
    try:
        _check_size(path, text)
        _check_keys(path, yaml.compose(text, yaml.SafeLoader))
        return _with_names_as_typed(yaml.safe_load(text), yaml.load(text, yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML ({error.problem})") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML ({str(error).splitlines()[0]})") from None


def _with_names_as_typed(content: Any, as_text: Any) -> Any:
    if not isinstance(content, dict):
        return content
    typed = {key: value for key, value in as_text.items() if key.lower() in NAMING and content.get(key) is not None}
    return content | typed


def _check_size(path: Path, text: str) -> None:
    """Counts values as they would be once every alias is written out, without writing any out."""
    total, sizes, opened = 0, dict[str | None, int](), list[tuple[str | None, int]]()
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            sizes[event.anchor] = MAX_VALUES
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH:
            raise InputError(f"{path}: nested deeper than the limit of {MAX_DEPTH} levels")
        if total > MAX_VALUES:
            raise InputError(f"{path}: with its aliases written out, more than the limit of {MAX_VALUES:,} values")


def _check_keys(path: Path, node: yaml.Node | None) -> None:
    """YAML lets the later of two equal keys win in silence."""
    if isinstance(node, yaml.SequenceNode):
        for child in node.value:
            _check_keys(path, child)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, child in node.value:
            if (name := str(key.value)) in seen:
                raise InputError(f"{path}, line {key.start_mark.line + 1}: the key {name!r} appears twice")
            seen.add(name)
            _check_keys(path, child)
