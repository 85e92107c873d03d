"""A finished table, which knows nothing of the format that it will be written in."""

from dataclasses import dataclass, field
from itertools import groupby

TICK, NOTHING = "✓", "–"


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
