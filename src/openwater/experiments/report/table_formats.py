"""A finished table, and its Markdown and CSV. In each, a name stays text."""

import csv
import io
import re
from dataclasses import dataclass, field
from itertools import groupby, zip_longest

from openwater.files import spreadsheet_value

TICK, NOTHING = "✓", "–"
METHOD, YOLO_STYLE, SEARCH = "Method", "YOLO-style", "FA per frame"
# A table leaves the page that explains it, so these go wherever their columns do.
GROUP_NOTES = {
    YOLO_STYLE: "YOLO-style metrics follow the evaluation in papers on YOLO, which differs from COCO's.",
    SEARCH: "R@n is the share of all objects found at IoU 0.5 with n false alarms (FA) per frame.",
}
CSV_NAMES = {METHOD: "Row", YOLO_STYLE: "Papers' metrics"}  # scripts look columns up by these
# An underscore inside a word is no emphasis, and class names are full of them.
MARKDOWN_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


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
    is_percent: bool = False
    latex: str | None = None  # the user's own, which LaTeX prints in place of the text

    @property
    def is_bold(self) -> bool:
        return self.style in ("best", "better", "worse")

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
    records: "Sheet | None" = None  # for CSV, where programs want another layout than readers do

    @property
    def footnotes(self) -> list[str]:
        """The unit, what its headings mean, and its notes."""
        is_percent = any(cell.is_percent for row in self.rows for cell in row)
        unit, groups = ["Scores are in percent."] if is_percent else [], dict(self.groups)
        return [*unit, *(note for group, note in GROUP_NOTES.items() if group in groups), *self.notes]

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each run of columns under one group, and its length."""
        return [(name, len(list(run))) for name, run in groupby(column.group for column in self.columns)]


def one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split())


def _markdown_text(text: str) -> str:
    return MARKDOWN_MARKUP.sub(r"\\\g<0>", one_line(text))


def to_markdown(sheet: Sheet, title: str) -> str:
    def cell_text(cell: Cell) -> str:
        text = _markdown_text(cell.text)
        return f"{f'**{text}**' if cell.is_bold else text} {cell.detail}".strip()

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
        *(re.sub(r"^(\d*)([-+.)])(?= )", r"\1\\\2", _markdown_text(note)) for note in sheet.footnotes),
    ]
    return "\n\n".join(blocks) + "\n"


def _csv_heading(column: Column) -> str:
    return ": ".join(CSV_NAMES.get(name, name) for name in (column.group, column.heading) if name)


def to_csv(sheet: Sheet) -> str:
    """Headings and unrounded figures alone, so that any program can read it."""
    sheet, text = sheet.records or sheet, io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        spreadsheet_value(f"{_csv_heading(column)} {name}".strip())
        for column in sheet.columns
        for name in column.fields
    )
    for row in sheet.rows:
        writer.writerow(
            spreadsheet_value(value)
            for column, cell in zip(sheet.columns, row, strict=True)
            for _, value in zip_longest(column.fields, cell.data)
        )
    return text.getvalue()
