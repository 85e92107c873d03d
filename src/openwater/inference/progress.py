"""A progress bar over pictures, shown only in a terminal."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from openwater.console import console

Item = TypeVar("Item")


def tracked(items: Iterable[Item], total: int | None, description: str, completed: int = 0) -> Iterator[Item]:
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    if console.is_terminal:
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
