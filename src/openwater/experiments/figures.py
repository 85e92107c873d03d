"""Small tables of figures, for the terminal."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from openwater.console import console

Columns = Mapping[str, tuple[str, str]]  # key → heading, format


def print_figures(corner: str, columns: Columns, rows: Mapping[str, Mapping[str, Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(corner, overflow="fold")
    for heading, _ in columns.values():
        table.add_column(heading, justify="right", no_wrap=True)
    for label, row in rows.items():
        cells = (
            "–" if row.get(key) is None else format(row[key], spec) for key, (_, spec) in columns.items()
        )
        table.add_row(Text(label), *cells)
    console.print(table, soft_wrap=False)
