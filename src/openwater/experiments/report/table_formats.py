"""A finished table, and its Markdown, CSV and LaTeX. In each, a name stays text."""

import csv
import io
import re
from dataclasses import dataclass, field
from itertools import accumulate, groupby, zip_longest

TICK, NOTHING = "✓", "–"
# An underscore inside a word is no emphasis, and class names are full of them.
MARKDOWN_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
SIGNED_WORDS = re.compile(r"[+-] [\w .,+–-]*( \([\w .,+–-]*\))?")
LATEX_CHARACTERS = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # At the start of a row, these would be read as part of the \\ before them.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\`{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"–": "--", "−": "$-$", "±": r"$\pm$", "×": r"$\times$", "≥": r"$\geq$", "≈": r"$\approx$"}
    | {"²": "$^2$", "°": r"$^\circ$", "†": r"$^\dagger$", "Δ": r"$\Delta$", TICK: r"\checkmark{}"}
)


@dataclass(frozen=True, eq=False)
class Column:
    heading: str
    group: str = ""
    fields: tuple[str, ...] = ("",)  # in CSV it becomes a column for each, holding the cells' `data`
    kind: str = "figure"  # or "text" or "switch"

    @property
    def full_heading(self) -> str:
        """For formats with one line of headings."""
        return f"{self.group}: {self.heading}" if self.group else self.heading


@dataclass(frozen=True)
class Cell:
    text: str = NOTHING
    data: tuple[float | str | None, ...] = ()  # unrounded
    detail: str = ""  # in smaller type: a spread or an interval
    style: str = ""  # best, better, worse, quiet or published

    @classmethod
    def plain(cls, value: str | int, style: str = "") -> "Cell":
        return cls(value if isinstance(value, str) else f"{value:,}", (value,), style=style)


@dataclass(frozen=True)
class Sheet:
    name: str
    title: str
    columns: list[Column]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)
    warning: str = ""  # travels with the title, since notes get cut
    rules: frozenset[int] = frozenset()  # the rows that start a block

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each run of columns under one group, and its length."""
        return [(name, len(list(run))) for name, run in groupby(column.group for column in self.columns)]


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split())


def _markdown_text(text: str) -> str:
    return MARKDOWN_MARKUP.sub(r"\\\g<0>", _one_line(text))


def to_markdown(sheet: Sheet, title: str) -> str:
    def cell_text(cell: Cell) -> str:
        text = _markdown_text(cell.text)
        return f"{f'**{text}**' if cell.style in ('best', 'better', 'worse') else text} {cell.detail}".strip()

    alignments = {"text": ":--", "switch": ":-:", "figure": "--:"}
    lines = [
        [_markdown_text(column.full_heading) for column in sheet.columns],
        [alignments[column.kind] for column in sheet.columns],
        *([cell_text(cell) for cell in row] for row in sheet.rows),
    ]
    blocks = [
        *(f"**{_markdown_text(text)}**" for text in (title, sheet.warning) if text),
        "\n".join(f"| {' | '.join(line)} |" for line in lines),
        # A note may start with a row's label, such as "+ DySample", which would open a list.
        *(re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", _markdown_text(note)) for note in sheet.notes),
    ]
    return "\n\n".join(blocks) + "\n"


def _csv_value(value: float | str | None) -> float | str | None:
    """Spreadsheets run what starts like a formula. A space defuses "+ DySample" and keeps it legible."""
    if not isinstance(value, str) or not value.lstrip().startswith(("=", "+", "-", "@")):
        return value
    return f" {value}" if SIGNED_WORDS.fullmatch(value) else f"'{value}"


def to_csv(sheet: Sheet, title: str) -> str:
    """Headings and unrounded figures alone, so that any program can read it."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        _csv_value(f"{column.full_heading} {name}".strip())
        for column in sheet.columns
        for name in column.fields
    )
    for row in sheet.rows:
        writer.writerow(
            _csv_value(value)
            for column, cell in zip(sheet.columns, row, strict=True)
            for _, value in zip_longest(column.fields, cell.data)
        )
    return text.getvalue()


def _latex_text(text: str) -> str:
    pieces = re.split(r"(?<=-)(?=-)", _one_line(text))  # two hyphens would join into a dash
    return "{}".join(piece.translate(LATEX_CHARACTERS) for piece in pieces)


def to_latex(sheet: Sheet, title: str) -> str:
    is_wide = len(sheet.columns) > 7  # then spreads go under their figures, or the type would be too small

    def cell_text(cell: Cell) -> str:
        text = _latex_text(cell.text)
        if cell.style in ("best", "better", "worse"):
            text = rf"\textbf{{{text}}}"
        return rf"{text}\,{detail(cell)}" if cell.detail and not is_wide else text

    def detail(cell: Cell) -> str:
        return rf"{{\scriptsize {_latex_text(cell.detail)}}}" if cell.detail else ""

    def heading(column: Column) -> str:
        text = _latex_text(column.heading)
        return rf"\rotatebox{{90}}{{{text}}}" if column.kind == "switch" else text

    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    alignments = {"text": "l", "switch": "c", "figure": "r"}
    body = []
    if any(name for name, _ in sheet.groups):
        body.append(
            line([rf"\multicolumn{{{span}}}{{c}}{{{_latex_text(name)}}}" for name, span in sheet.groups])
        )
        ends = zip(sheet.groups, accumulate(span for _, span in sheet.groups), strict=True)
        body.append(
            " ".join(rf"\cmidrule(lr){{{end - span + 1}-{end}}}" for (name, span), end in ends if name)
        )
    body.append(line([heading(column) for column in sheet.columns]))
    for number, row in enumerate(sheet.rows):
        if number == 0 or number in sheet.rules:
            body.append(r"\midrule")
        body.append(line([cell_text(cell) for cell in row]))
        if is_wide and any(cell.detail for cell in row):
            body[-1] += "[-3pt]"
            body.append(line([detail(cell) for cell in row]))
    lines = [
        r"% Needs \usepackage{amssymb,booktabs,graphicx}",
        r"\begin{table*}[t]",
        r"\centering\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{_latex_text(f'{title}. {sheet.warning}')}}}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(alignments[column.kind] for column in sheet.columns)}}}",
        r"\toprule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_latex_text(' '.join(sheet.notes))}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


FORMATS = {"Markdown": (".md", to_markdown), "CSV": (".csv", to_csv), "LaTeX": (".tex", to_latex)}
