"""Tables as people save them: CSV, TSV, xlsx or JSON Lines, read into rows of text."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from agentbench.core.errors import InputError
from agentbench.core.files import MAX_TEXT_BYTES, parse_json, read_text

T = TypeVar("T")
Lines = list[tuple[int, list[str]]]

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".ndjson")
MISSING = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "-"})
MAX_TITLE_ROWS = 20


@dataclass(frozen=True)
class TableRow:
    """The cells that hold a value, by column name."""

    path: Path
    number: int
    cells: dict[str, str]

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, row {self.number}: {cause}")

    def choice(self, column: str, meanings: Mapping[str, T]) -> T | None:
        if (text := self.cells.get(column)) is None:
            return None
        word = re.sub(r"(?<=\d)[.,]0+$", "", text.lower())
        if word not in meanings:
            raise self.error(f"{column} is {text!r}; use one of {', '.join(meanings)}, or leave it empty")
        return meanings[word]

    def fraction(self, column: str) -> float | None:
        if (text := self.cells.get(column)) is None:
            return None
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            raise self.error(f"{column} is {text!r}, not a number") from None
        if not 0 <= value <= 1:
            raise self.error(f"{column} is {text!r}; give a ratio between 0 and 1")
        return value


def column_name(header: str) -> str:
    return re.sub(r"[\s_-]+", "_", header.strip().lower())


def read_table(path: Path, key: str, rename: Callable[[str], str] = lambda name: name) -> list[TableRow]:
    """The rows under the first header that has the `key` column."""
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return list(_json_rows(path, rename))
    for lines in sheets(path) if path.suffix.lower() == ".xlsx" else _delimited(path):
        for index, (_, cells) in enumerate(lines[:MAX_TITLE_ROWS]):
            if key in (header := [rename(column_name(cell)) for cell in cells]):
                body = [line for line in lines[index + 1 :] if line[1] != cells]
                return [_row(path, number, header, cells) for number, cells in body]
    raise InputError(f"{path}: no header row with a column named {key!r}")


def _row(path: Path, number: int, header: list[str], cells: list[str]) -> TableRow:
    row = TableRow(path, number, {})
    if any(cell.strip() for cell in cells[len(header) :]):
        raise row.error(f"{len(cells)} cells under {len(header)} headers; quote values that hold the separator")
    for name, cell in zip(header, cells, strict=False):
        text = cell.strip()
        if name and text.lower() not in MISSING and row.cells.setdefault(name, text) != text:
            raise row.error(f"two columns give {name}, as {row.cells[name]!r} and {text!r}")
    return row


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


def _filled(rows: Iterator[tuple[int, list[str]]]) -> Lines:
    return [(number, cells) for number, cells in rows if any(cell.strip() for cell in cells)]


def _delimited(path: Path) -> Iterator[Lines]:
    """One reading for each separator, those that split the most lines first."""
    text = read_text(path)
    start = text[:20_000].split("\n")
    for separator in sorted(",;\t|", key=lambda mark: -sum(mark in line for line in start)):
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            yield _filled((reader.line_num, cells) for cells in reader)
        except csv.Error as error:
            raise InputError(f"{path}, row {reader.line_num}: {error}") from None


def sheets(path: Path) -> list[Lines]:
    import openpyxl

    try:
        with path.open("rb") as stream:
            if sum(part.file_size for part in zipfile.ZipFile(stream).infolist()) > MAX_TEXT_BYTES:
                raise InputError(f"{path}: unpacks to more than the limit of {MAX_TEXT_BYTES >> 20} MB")
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            for sheet in book:
                # A sheet may claim a million rows and columns that it does not have.
                sheet.reset_dimensions()
            return [
                _filled((n, [_text(value) for value in row]) for n, row in enumerate(sheet.values, 1)) for sheet in book
            ]
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"{path}: not a readable Excel workbook ({error})") from None


def _json_rows(path: Path, rename: Callable[[str], str]) -> Iterator[TableRow]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            record = parse_json(line, f"{path}, row {number}")
            if not isinstance(record, dict):
                raise InputError(f"{path}, row {number}: each line must be a JSON object")
            header = [rename(column_name(name)) for name in record]
            yield _row(path, number, header, [_text(value) for value in record.values()])
