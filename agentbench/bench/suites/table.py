"""Tables as people save them: CSV, TSV, xlsx, JSON, JSON Lines or Parquet, read into rows."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from agentbench.bench.suites.options import NO_OPTIONS, DataOptions
from agentbench.bench.suites.tables.delimited import delimited_lines, separators
from agentbench.bench.suites.tables.records import json_records, parquet_records
from agentbench.bench.suites.tables.row import TableRow, as_text, column_name
from agentbench.bench.suites.tables.where import keep_rows
from agentbench.bench.suites.tables.workbook import UNCALCULATED, Sheet, sheets
from agentbench.core.errors import InputError, unknown
from agentbench.core.files import MAX_TEXT_BYTES, open_text, read_text
from agentbench.core.words import counted, some

__all__ = ["TABLE_SUFFIXES", "TableFile", "TableRow", "column_name", "has_column", "keep_rows", "read_table"]

Line = tuple[int, Sequence[Any]]

WORKBOOKS = (".xlsx", ".xlsm")
RECORDS = (".jsonl", ".ndjson", ".json", ".parquet")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOKS, *RECORDS)
MAX_TITLE_ROWS = 20
# What stands in a cell whose formula has no value.
FORMULA_FAULTS = {
    UNCALCULATED: "is a formula with no stored value; open the workbook in a spreadsheet and save it, or paste values",
    **{text: f"is the spreadsheet error {text}" for text in ("#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!")},
}


@dataclass
class TableFile:
    """A file's rows under its header, with what a user should know of how they were read.

    `key` is a column that the header must have. `rename` gives our name for a column, or "" to drop it.
    A formula without a value is refused in a column that is `needed`, and elsewhere it is noted.
    """

    path: Path
    key: str
    rename: Callable[[str], str] = str
    options: DataOptions = NO_OPTIONS
    needed: Callable[[str], bool] = bool
    max_bytes: int = MAX_TEXT_BYTES
    rows: list[TableRow] = field(default_factory=list)
    columns: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[TableRow]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def name_of(self, header: str) -> str:
        """Our name for a column. One that the user mapped displaces any other of that name."""
        mapped = {column_name(theirs): self.rename(column_name(ours)) for ours, theirs in self.options.columns.items()}
        if (name := column_name(header)) in mapped:
            return mapped[name]
        return "" if self.rename(name) in mapped.values() else self.rename(name)

    def kept(self, rows: Iterable[TableRow]) -> Iterator[TableRow]:
        """The rows that the user's `where` keeps."""
        where = {self.name_of(column) or column: text for column, text in self.options.where.items()}
        return keep_rows(rows, where, self.path, self.notes)

    def stream(self) -> Iterator[TableRow]:
        """Every row, one at a time and before `where`. The columns and notes are whole once it ends."""
        suffix = self.path.suffix.lower()
        if self.options.sheet and suffix not in WORKBOOKS:
            raise InputError(f"--sheet is for an Excel workbook, and {self.path} is none")
        if self.options.encoding and suffix in (*WORKBOOKS, ".parquet"):
            raise InputError(f"--encoding is for a text file, and {self.path} is none")
        if suffix in WORKBOOKS:
            return self._of_workbook()
        return self._of_records() if suffix in RECORDS else self._of_text()

    def _of_text(self) -> Iterator[TableRow]:
        with open_text(self.path, self.options.encoding, self.max_bytes) as stream:
            starts = []
            for separator in separators(stream):
                starts.append(list(islice(delimited_lines(stream, separator, checked=False), MAX_TITLE_ROWS)))
                if self._header(starts[-1]):
                    yield from self._decoded(self._body(delimited_lines(stream, separator)), stream.encoding)
                    return
        raise self._no_header(starts[0])

    def _decoded(self, rows: Iterable[TableRow], encoding: str) -> Iterator[TableRow]:
        """Only Unicode can be told for certain, so any other guess is shown with a word that it gave."""
        is_guess = not (self.options.encoding or encoding.lower().startswith("utf"))
        for row in rows:
            word = is_guess and re.search(r"[^\x00-\x7f]+", " ".join([*row.typed.values(), *row.typed]))
            if word:
                is_guess = False
                self.notes.append(
                    f"{self.path.name} is not UTF-8 and was read as {encoding}, which gives {word[0][:4]!r} in row "
                    f"{row.number}. If that is garbled, give --encoding, such as gbk, big5, shift_jis or cp1251."
                )
            yield row

    def _of_workbook(self) -> Iterator[TableRow]:
        book = sorted(sheets(self.path), key=lambda sheet: sheet.is_hidden)
        if wanted := self.options.sheet:
            named = [sheet for sheet in book if sheet.name.strip().lower() == wanted.strip().lower()]
            if not named:
                raise InputError(f"{self.path}: {unknown('sheet', wanted, (sheet.name for sheet in book))}")
            book = named
        chosen = next((sheet for sheet in book if self._header(sheet.rows.items())), None)
        if chosen is None:
            raise self._no_header(list(book[0].rows.items()) if book else [])
        self._note_what_is_unseen(chosen, book)
        return self._body(chosen.rows.items())

    def _note_what_is_unseen(self, chosen: Sheet, book: list[Sheet]) -> None:
        others = [
            f"{sheet.name!r} ({counted(len(sheet.rows), 'row')})"
            for sheet in book
            if sheet.rows and sheet is not chosen
        ]
        if others:
            self.notes.append(
                f"{self.path.name}: the sheet {chosen.name!r} was read, and not {some(others)}; choose with --sheet."
            )
        if hidden := [number for number in chosen.hidden_rows if number in chosen.rows]:
            self.notes.append(f"{self.path.name}: hidden rows are read too ({some(hidden)}); --where leaves rows out.")

    def _of_records(self) -> Iterator[TableRow]:
        if self.path.suffix.lower() == ".parquet":
            records = parquet_records(self.path)
        else:
            records = json_records(self.path, read_text(self.path, self.options.encoding))
        names: dict[str, str] = {}
        for number, record in records:
            names.update({header: self.name_of(header) for header in record if header not in names})
            self.columns.update(filter(None, names.values()))
            yield self._row(number, [names[header] for header in record], list(record.values()))
        if names and self.key not in self.columns:
            raise self._no_header([(1, list(names))])
        self._check_mapping(names)

    def _header(self, lines: Iterable[Line]) -> Line | None:
        for line in islice(lines, MAX_TITLE_ROWS):
            if any(self.name_of(as_text(cell)[:200]) == self.key for cell in line[1]):
                return line
        return None

    def _no_header(self, start: Sequence[Line]) -> InputError:
        widest = max((cells for _, cells in start[:MAX_TITLE_ROWS]), key=len, default=())
        found = some((as_text(cell)[:40] for cell in widest), 12)
        mapped = [theirs for theirs in self.options.columns.values() if self.name_of(theirs) == self.key]
        hint = f"; it has {found}" if found else ""
        if found and self.options is not NO_OPTIONS:
            hint += f". Name yours with --column {self.key}=NAME"
        return InputError(f"{self.path}: no header row with a column named {[*mapped, self.key][0]!r}{hint}")

    def _check_mapping(self, headers: Iterable[str]) -> None:
        known = set(map(column_name, headers))
        for theirs in self.options.columns.values():
            if known and column_name(theirs) not in known:
                raise InputError(f"{self.path}: {unknown('column', theirs, known)}")

    def _body(self, lines: Iterable[Line]) -> Iterator[TableRow]:
        rest = iter(lines)
        header = self._header(rest)
        assert header
        headers = [as_text(cell) for cell in header[1]]
        self._check_mapping(headers)
        names = [self.name_of(text) for text in headers]
        self.columns.update(filter(None, names))
        for number, cells in rest:
            # Pasted tables and printed pages repeat the header.
            if cells != header[1]:
                yield self._row(number, names, cells)

    def _row(self, number: int, names: list[str], cells: Sequence[Any]) -> TableRow:
        row = TableRow(self.path, number)
        if any(map(as_text, cells[len(names) :])):
            raise row.error(f"{len(cells)} cells under {len(names)} headers; quote values that hold the separator")
        for name, cell in zip(names, cells, strict=False):
            fault = FORMULA_FAULTS.get(cell) if isinstance(cell, str) else None
            if name and not fault:
                row.put(name, cell)
            elif name and self.needed(name):
                raise row.error(f"{name} {fault}")
            elif (
                name
                and (note := f"{self.path.name}: formulas with no value in {name} are read as empty.") not in self.notes
            ):
                self.notes.append(note)
        return row


def read_table(
    path: Path,
    key: str,
    rename: Callable[[str], str] = str,
    options: DataOptions = NO_OPTIONS,
    *,
    needed: Callable[[str], bool] = bool,
    max_bytes: int = MAX_TEXT_BYTES,
) -> TableFile:
    """The rows under the first header that has the `key` column, by the user's sheet, encoding, columns and where."""
    table = TableFile(path, key, rename, options, needed, max_bytes)
    table.rows = list(table.kept(table.stream()))
    return table


def has_column(path: Path, name: str, rename: Callable[[str], str] = str) -> bool:
    """Whether a path is a table with this column, by a look at its start. It never raises."""
    table = TableFile(path, name, rename, needed=lambda column: False, max_bytes=2**62)
    if path.suffix.lower() in TABLE_SUFFIXES and path.is_file():
        with suppress(InputError):
            next(table.stream(), None)
    return name in table.columns
