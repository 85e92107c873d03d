"""A table as a float for a two-column paper: in one column if it fits, and else across both."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

from openwater.experiments.report.table_formats import TICK, Cell, Column, Sheet, one_line

# In points: a column and a page of the narrowest common templates, and the type.
COLUMN_WIDTH, PAGE_WIDTH, TYPE_SIZE = 232, 490, 8
GAPS = (12, 10, 8, 6)  # between two cells: the widest that fits
MOST_LINES = 50  # of one float, which cannot break across pages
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
    gap: int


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
        for is_stacked, gap in product((False, True), GAPS):
            layout = Layout(environment, is_stacked, gap)
            if _estimate_width(sheet, layout) <= room:
                return layout
    return layout


def _estimate_width(sheet: Sheet, layout: Layout) -> float:
    gap, widths = layout.gap, []
    for number, (column, widest) in enumerate(zip(sheet.columns, _widest_details(sheet), strict=True)):
        figure = max((_text_width(row[number].text) for row in sheet.rows), default=0)
        detail = 0.9 * _text_width(widest)
        body = max(figure, detail) if layout.is_stacked else figure + detail
        widths.append(gap + max(_heading_width(column), body))
    spans = _spans(sheet)
    return sum(max(sum(widths[start:end]), gap + _text_width(name)) for name, start, end in spans) - gap


def _widest_details(sheet: Sheet) -> list[str]:
    """Of each column."""
    return [
        max((_detail(row[number]) for row in sheet.rows), key=_text_width, default="")
        for number in range(len(sheet.columns))
    ]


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
    yield rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{layout.gap // 2}pt}}"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{@{{}}{''.join(ALIGNMENTS[column.kind] for column in sheet.columns)}@{{}}}}"
    yield r"\toprule"
    yield from _headings(sheet)
    widest = _widest_details(sheet)
    for number in rows:
        if number == rows.start or number in sheet.rules:
            yield r"\midrule"
        yield from _row(sheet.rows[number], layout, widest)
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


def _row(cells: Sequence[Cell], layout: Layout, widest_details: Sequence[str]) -> Iterator[str]:
    if not layout.is_stacked:
        yield _line([_inline(cell, widest) for cell, widest in zip(cells, widest_details, strict=True)])
    elif any(cell.detail for cell in cells):
        yield _line([_figure(cell) for cell in cells]) + "[-2pt]"
        yield _line([_small(_detail(cell)) for cell in cells]) + "[1.5pt]"
    else:
        yield _line([_figure(cell) for cell in cells])


def _inline(cell: Cell, widest_detail: str) -> str:
    """A shorter detail takes the room of its column's widest, so that the decimal points line up."""
    if not widest_detail:
        return _figure(cell)
    detail, room = _small(_detail(cell)), _small(widest_detail)
    if len(_detail(cell)) < len(widest_detail):
        detail = rf"\rlap{{{detail}}}\phantom{room}"
    return rf"{_figure(cell)}\,{detail}"


def _small(text: str) -> str:
    return rf"{{\scriptsize {escape(text)}}}" if text else ""


def _figure(cell: Cell) -> str:
    text = f"{{{cell.latex}}}" if cell.latex else escape(cell.text)  # the braces keep its commands to itself
    return rf"\textbf{{{text}}}" if cell.is_bold else text


def _detail(cell: Cell) -> str:
    return cell.detail.replace("± ", "±")  # or it would stand as near the next figure as its own


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
