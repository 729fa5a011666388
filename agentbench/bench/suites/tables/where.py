"""Keeps the rows that have the values which the user asked for."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from agentbench.bench.suites.tables.row import TableRow, column_name, plain_word
from agentbench.core.errors import InputError, unknown
from agentbench.core.words import counted, some

LISTED_VALUES = 12
# Characters of a cell that a message quotes.
QUOTED = 60


def keep_rows(
    rows: Iterable[TableRow], where: Mapping[str, str], path: Path, notes: list[str] | None = None
) -> Iterator[TableRow]:
    """A wanted value matches in any case, may hold the wildcard *, and may be several between bars: "Fundus*|OCT*"."""
    wanted = {column_name(column): _patterns(text) for column, text in where.items()}
    seen: dict[str, Counter[str]] = {column: Counter() for column in wanted}
    columns: set[str] = set()
    kept = total = 0
    for row in rows:
        total += 1
        columns.update(row.values)
        cells = {column: row.typed.get(column, "") for column in wanted}
        for column, text in cells.items():
            seen[column][text[:QUOTED]] += 1
        if all(_fits(cells[column], patterns) for column, patterns in wanted.items()):
            kept += 1
            yield row
    if not wanted or not total:
        return
    if absent := sorted(wanted.keys() - columns):
        raise InputError(f"{path}: {unknown('column for --where', absent[0], columns)}")
    asked = " and ".join(f"{column}={text}" for column, text in where.items())
    if not kept:
        held = [f"{name} holds {some(map(repr, values), LISTED_VALUES)}" for name, values in seen.items()]
        raise InputError(f"{path}: no row has {asked}; {'; '.join(held)}")
    if notes is not None and kept < total:
        notes.append(f"Left out by --where: {counted(total - kept, 'row')} of {total:,}.")


def _patterns(text: str) -> list[str]:
    """Brackets and question marks stand for themselves."""
    return [re.sub(r"[\[?]", r"[\g<0>]", plain_word(part)) for part in (text, *text.split("|"))]


def _fits(text: str, patterns: list[str]) -> bool:
    word = plain_word(text)
    return any(fnmatchcase(word, pattern) for pattern in patterns)
