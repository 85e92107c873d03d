"""A progress bar over pictures, shown only in a terminal."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from openwater.console import console

Item = TypeVar("Item")


def tracked(items: Iterable[Item], total: int | None, description: str) -> Iterator[Item]:
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    if console.is_terminal:
        with Progress(*columns, console=console, transient=True) as bar:
            yield from bar.track(items, total, description=description)
    else:
        yield from items
