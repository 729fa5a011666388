"""CSV and its kin, read a line at a time."""

import csv
import re
from collections.abc import Iterator
from typing import TextIO

from agentbench.core.errors import InputError
from agentbench.core.files import MAX_TEXT_BYTES
from agentbench.core.image import IMAGE_SUFFIXES

SEPARATORS = ",;\t|"
# Characters at a file's start that decide which separator is tried first.
SAMPLE_CHARS = 20_000


def separators(stream: TextIO) -> list[str]:
    """Those that split the most lines first."""
    start = stream.read(SAMPLE_CHARS).split("\n")
    return sorted(SEPARATORS, key=lambda mark: -sum(mark in line for line in start))


def delimited_lines(stream: TextIO, separator: str, *, checked: bool = True) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, each with the number of its first line. `checked` refuses an unclosed quote."""
    # A cell may hold a whole image.
    csv.field_size_limit(MAX_TEXT_BYTES)
    stream.seek(0)
    taken: list[str] = []

    def lines() -> Iterator[str]:
        for line in stream:
            taken.append(line.removeprefix("\ufeff").rstrip("\x1a"))
            yield taken[-1]

    number = 1
    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
            if checked and len(taken) > 1 and _swallows_rows(taken, separator):
                raise InputError(
                    f"{stream.name}, row {number}: a quote is not closed, so its cell runs on to row "
                    f"{number + len(taken) - 1}; close it, and double any quote inside a cell"
                )
            if any(cell.strip() for cell in cells):
                yield number, cells
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        raise InputError(f"{stream.name}, row {number}: {error}") from None


def _swallows_rows(lines: list[str], separator: str) -> bool:
    """Whether a row of several lines comes from a stray quote, and not from a text with line breaks."""
    unpadded = [re.sub(rf'" +(?={re.escape(separator)}|$)', '"', line) for line in lines]
    try:
        cells = next(csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    # A second stray quote closes the first one neatly. The rows between them still name their images.
    inside = [line.split(separator) for cell in cells for line in cell.split("\n")[1:]]
    return any(part.strip().lower().endswith(IMAGE_SUFFIXES) for parts in inside if len(parts) > 1 for part in parts)
