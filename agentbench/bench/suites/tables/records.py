"""JSON, JSON Lines and Parquet, whose rows name their own columns."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentbench.core.errors import InputError, missing_extra
from agentbench.core.files import parse_json, require

# Rows. Few, since each may hold an image.
PARQUET_BATCH = 64
# A first line that is a whole object, and a second that starts another.
OBJECT_LINES = re.compile(r"\s*\{[^\n]*\}[ \t]*\n\s*\{")


def json_records(path: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """One object a line, or one document. Each is often saved under the other's ending."""
    is_lines = OBJECT_LINES.match(text) if path.suffix.lower() == ".json" else not text.lstrip().startswith("[")
    for number, record in _lines(path, text) if is_lines else enumerate(_listed(path, parse_json(text, str(path))), 1):
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number}: each row must be a JSON object")
        yield number, record


def _lines(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, parse_json(line, f"{path}, row {number}")


def _listed(path: Path, document: Any) -> list[Any]:
    """The rows of a list, of an object's one list of objects, or of a lone row."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected a list of objects, one for each row")
    lists = [
        name for name, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    if len(lists) > 1:
        raise InputError(f"{path}: holds several lists of rows ({', '.join(lists)}); keep one")
    if lists:
        return list(document[lists[0]])
    if all(isinstance(value, dict | list) for value in document.values()):
        raise InputError(f"{path}: expected a list of objects, one for each row; in pandas, give orient='records'")
    return [document]


def parquet_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise missing_extra(f"{path}: Parquet", "parquet") from None
    try:
        with require(path).open("rb") as stream:
            batches = parquet.ParquetFile(stream).iter_batches(PARQUET_BATCH)
            yield from enumerate((record for batch in batches for record in batch.to_pylist()), 1)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a readable Parquet file ({str(error).splitlines()[0]})") from None
