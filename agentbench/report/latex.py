"""Tables as LaTeX floats that fit a page. They need the booktabs package and no other."""

import textwrap
from collections.abc import Sequence

from agentbench.report.table import Cell, Table, printable

# What fits the article class's text block at \footnotesize, in digits' widths and in lines.
PAGE_CHARS, PAGE_LINES = 80, 40
# The space between two columns, and the widest that a label and a heading may be, in digits' widths.
GAP_CHARS, LABEL_CHARS, HEADING_CHARS = 2, 26, 10
# The widths of characters against a digit's, where they differ by much.
NARROW, WIDE = 0.6, 1.55


def latex_text(text: str) -> str:
    """A character that LaTeX has no command for stays as it is, for XeLaTeX or LuaLaTeX to set."""
    from pylatexenc.latexencode import unicode_to_latex

    plain = " ".join(printable(text).replace("\ufffd", "?").split())
    escaped: str = unicode_to_latex(plain, unknown_char_policy="keep", unknown_char_warning=False)
    # At the start of a row, the first two would be read as the arguments of the line break before it.
    return escaped.replace("[", "{[}").replace("*", "{*}").replace("|", r"\textbar{}")


def _width(text: str) -> float:
    return sum(
        NARROW if mark in " .,:;'()[]ijlf" else WIDE if mark.isupper() or mark in "mw+-=<%" else 1.05 for mark in text
    )


def _lines(text: str, chars: float) -> list[str]:
    """As few lines as keep within the width."""
    for count in range(max(1, len(text)), 0, -1):
        lines = textwrap.wrap(text, count) or [""]
        if max(map(_width, lines)) <= chars:
            return lines
    return [text]


def _stacked(lines: Sequence[str], align: str, anchor: str) -> str:
    escaped = list(map(latex_text, lines))
    if len(escaped) == 1:
        return escaped[0]
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{align}@{{}}}}" + r"\\".join(escaped) + r"\end{tabular}"


def _figure(cell: str, lines: Sequence[str], align: str) -> str:
    text = _stacked(lines, align, "t")
    return text.replace("-", "$-$") if isinstance(cell, Cell) and cell.numbers else text


def _wrapped(table: Table) -> tuple[list[list[str]], list[list[list[str]]]]:
    """The lines of each heading and of each cell."""
    label_chars = min(LABEL_CHARS, (PAGE_CHARS - LABEL_CHARS - GAP_CHARS) / max(1, table.labels) - GAP_CHARS)
    rows = [
        [_lines(cell, label_chars if index < table.labels else LABEL_CHARS) for index, cell in enumerate(row)]
        for row in table.rows
    ]
    headings = []
    for index, name in enumerate(table.columns):
        widest = max((_width(line) for row in rows for line in row[index]), default=0)
        longest_word = max(map(_width, name.split()), default=0)
        headings.append(_lines(name, min(LABEL_CHARS, max(widest, longest_word, HEADING_CHARS))))
    return headings, rows


def _pages(rows: Sequence[Sequence[Sequence[str]]]) -> list[list[int]]:
    pages: list[list[int]] = [[]]
    used = 0
    for index, row in enumerate(rows):
        height = max(map(len, row))
        if used + height > PAGE_LINES:
            pages.append([])
            used = 0
        pages[-1].append(index)
        used += height
    return pages


def as_latex(table: Table, label: str = "table") -> str:
    """A table too wide or too long for a page goes on in further floats. The first has the label `tab:LABEL`."""
    from tabulate import DataRow, Line, TableFormat, tabulate

    headings, rows = _wrapped(table)
    aligns = ["l" if index < table.labels else "r" for index in range(len(headings))]
    columns = zip(headings, *rows, strict=True)
    widths = [GAP_CHARS + max(_width(line) for lines in column for line in lines) for column in columns]
    parts = [(page, block) for block in table.blocks(widths, PAGE_CHARS + GAP_CHARS) for page in _pages(rows)]
    floats = []
    for part, (page, block) in enumerate(parts, 1):
        opening = rf"\begin{{tabular}}{{@{{}}{''.join(aligns[index] for index in block)}@{{}}}}\toprule"
        row_format = DataRow("", "&", r"\\")
        booktabs = TableFormat(
            Line(opening, "", "", ""),
            Line(r"\midrule", "", "", ""),
            None,
            Line(r"\bottomrule\end{tabular}", "", "", ""),
            row_format,
            row_format,
            1,
            None,
        )
        header = [_stacked(headings[index], aligns[index], "b") for index in block]
        body = [[_figure(table.rows[at][index], rows[at][index], aligns[index]) for index in block] for at in page]
        caption = " ".join([f"{table.title}.", *table.notes]) if part == 1 else f"{table.title}, continued."
        floats += [
            r"\begin{table}[htbp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{latex_text(caption)}}}",
            rf"\label{{tab:{label}{f'-{part}' if part > 1 else ''}}}\smallskip",
            tabulate(body, header, booktabs, stralign=None, disable_numparse=True),
            r"\end{table}",
        ]
    return "\n".join([*floats, ""])
