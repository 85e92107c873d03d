"""A table as a float for a two-column paper: in one column if it fits, and else across both."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from openwater.experiments.report.table_formats import TICK, Cell, Column, Sheet, one_line

# In points: a column and a page of the narrowest common templates, the type, and the gap between two cells.
COLUMN_WIDTH, PAGE_WIDTH, TYPE_SIZE, GAP = 232, 490, 8, 6
MOST_LINES = 52  # of one float, which cannot break across pages
CHARACTERS = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # At the start of a row, these would be read as part of the \\ before them.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\`{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"–": "--", "−": "$-$", "±": r"$\pm$", "×": r"$\times$", "≥": r"$\geq$", "≈": r"$\approx$"}
    | {"²": "$^2$", "°": r"$^\circ$", "†": r"$^\dagger$", "Δ": r"$\Delta$", TICK: r"\checkmark{}"}
    | {"≤": r"$\leq$", "∞": r"$\infty$", "√": r"$\surd$"}
)
ALIGNMENTS = {"text": "l", "switch": "c", "figure": "r"}
# Ems, roughly. A table that turns out wider than its line is scaled to fit.
LETTER_WIDTHS = dict.fromkeys(" .,:;()[]'fijlrtI-", 0.33) | dict.fromkeys("mwMW+−±≈=<>≥%✓", 0.85)


class Layout(NamedTuple):
    environment: str
    is_stacked: bool  # spreads and intervals go under their figures


def to_latex(sheet: Sheet, title: str, label: str = "") -> str:
    layout, caption = _choose_layout(sheet), escape(f"{title}. {sheet.warning}")
    first, *others = _parts(sheet, layout)
    lines = [r"% Needs \usepackage{amssymb,booktabs,graphicx}"]
    lines += _float(sheet, layout, first, rf"\caption{{{caption}}}\label{{tab:{label or sheet.name}}}")
    for rows in others:
        lines += _float(sheet, layout, rows, rf"\caption{{{escape(title)}, continued.}}")
    return "\n".join(lines) + "\n"


def escape(text: str) -> str:
    pieces = re.split(r"(?<=-)(?=-)", one_line(text))  # two hyphens would join into a dash
    return "{}".join(piece.translate(CHARACTERS) for piece in pieces)


def _choose_layout(sheet: Sheet) -> Layout:
    """The narrower float first, and within it a line for each row."""
    for environment, room in (("table", COLUMN_WIDTH), ("table*", PAGE_WIDTH)):
        for is_stacked in (False, True):
            if _estimate_width(sheet, is_stacked) <= room:
                return Layout(environment, is_stacked)
    return Layout("table*", True)


def _estimate_width(sheet: Sheet, is_stacked: bool) -> float:
    def cell_width(cell: Cell) -> float:
        figure, detail = _text_width(cell.text), 0.85 * _text_width(cell.detail)
        return max(figure, detail) if is_stacked else figure + detail

    widths = [
        GAP + max([_heading_width(column), *(cell_width(row[number]) for row in sheet.rows)])
        for number, column in enumerate(sheet.columns)
    ]
    spans = _spans(sheet)
    return sum(max(sum(widths[start:end]), GAP + _text_width(name)) for name, start, end in spans) - GAP


def _heading_width(column: Column) -> float:
    return TYPE_SIZE if column.kind == "switch" else _text_width(column.heading)


def _text_width(text: str) -> float:
    return TYPE_SIZE * sum(LETTER_WIDTHS.get(letter, 0.72 if letter.isupper() else 0.52) for letter in text)


def _spans(sheet: Sheet) -> list[tuple[str, int, int]]:
    """Each group's name, its first column and the one after its last."""
    ends = accumulate(span for _, span in sheet.groups)
    return [(name, end - span, end) for (name, span), end in zip(sheet.groups, ends, strict=True)]


def _parts(sheet: Sheet, layout: Layout) -> list[range]:
    """The rows of each float. A table that is too tall for a page breaks between blocks, where it can."""
    most, parts, start = MOST_LINES // (2 if layout.is_stacked else 1), [], 0
    while len(sheet.rows) - start > most:
        end = max((rule for rule in sheet.rules if start < rule <= start + most), default=start + most)
        parts.append(range(start, end))
        start = end
    return [*parts, range(start, len(sheet.rows))]


def _float(sheet: Sheet, layout: Layout, rows: range, caption: str) -> Iterator[str]:
    yield rf"\begin{{{layout.environment}}}[tp]"
    yield rf"{caption}\smallskip"
    yield rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{GAP // 2}pt}}"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{@{{}}{''.join(ALIGNMENTS[column.kind] for column in sheet.columns)}@{{}}}}"
    yield r"\toprule"
    yield from _headings(sheet)
    for number in rows:
        if number == rows.start or number in sheet.rules:
            yield r"\midrule"
        yield from _row(sheet.rows[number], layout)
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    if rows.stop == len(sheet.rows) and sheet.footnotes:
        yield rf"\par\smallskip\parbox{{\linewidth}}{{{escape(' '.join(sheet.footnotes))}}}"
    yield rf"\end{{{layout.environment}}}"


def _headings(sheet: Sheet) -> Iterator[str]:
    spans = _spans(sheet)
    if any(name for name, _, _ in spans):
        yield _line([rf"\multicolumn{{{end - start}}}{{c}}{{{escape(name)}}}" for name, start, end in spans])
        yield " ".join(rf"\cmidrule(lr){{{start + 1}-{end}}}" for name, start, end in spans if name)
    yield _line(
        [
            rf"\rotatebox{{90}}{{{escape(column.heading)}}}"
            if column.kind == "switch"
            else escape(column.heading)
            for column in sheet.columns
        ]
    )


def _row(cells: Sequence[Cell], layout: Layout) -> Iterator[str]:
    figures = [_figure(cell) for cell in cells]
    details = [rf"{{\scriptsize {escape(cell.detail)}}}" if cell.detail else "" for cell in cells]
    if layout.is_stacked and any(details):
        yield _line(figures) + "[-2pt]"
        yield _line(details)
    else:
        yield _line([r"\,".join(filter(None, pair)) for pair in zip(figures, details, strict=True)])


def _figure(cell: Cell) -> str:
    text = f"{{{cell.latex}}}" if cell.latex else escape(cell.text)  # the braces keep its commands to itself
    return rf"\textbf{{{text}}}" if cell.is_bold else text


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
