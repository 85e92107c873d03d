"""The terminal or the notebook: messages, tables and progress bars. Users' text is never read as markup."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from openwater.errors import without_passwords

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Handler(logging.Handler):
    """Through the console, so that a message does not tear a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        message = without_passwords(self.format(record))
        console.print(message, style="yellow" if record.levelno >= logging.WARNING else None)


def show_messages() -> None:
    """For a process of our own."""
    logger = logging.getLogger("openwater")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.INFO)


@contextmanager
def showing_messages() -> Iterator[None]:
    """For a call within someone else's program, unless that has given our logger a handler of its own."""
    logger = logging.getLogger("openwater")
    handlers, propagate, level = logger.handlers, logger.propagate, logger.level
    if not handlers:
        show_messages()
        logger.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)


Columns = Mapping[str, tuple[str, str]]  # key → heading, format


def print_table(corner: str, columns: Columns, rows: Mapping[str, Mapping[str, Any]]) -> None:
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


def shows_bars() -> bool:
    return console.is_terminal or console.is_jupyter


def with_progress_bar[Item](
    items: Iterable[Item], total: int | None, description: str, completed: int = 0
) -> Iterator[Item]:
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    if shows_bars():
        with Progress(*columns, console=console, transient=True) as bar:
            task = bar.add_task(description, total=total, completed=completed)
            for item in items:
                completed += 1
                if total and completed > total:  # a total may be an estimate
                    bar.update(task, total=completed + 1)
                yield item
                del item  # rich's own `track` would hold a very large picture while the next is decoded
                bar.advance(task)
    else:
        yield from items
