"""The table that is printed when a run or a sweep ends."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

from rich import box
from rich.table import Table

from openwater.console import console

Result = dict[str, Any]

COLUMNS: dict[str, tuple[Callable[[Result], float | None], int]] = {  # heading → figure, decimals
    "AP": (lambda result: result["metrics"]["AP"], 3),
    "AP50": (lambda result: result["metrics"]["AP50"], 3),
    "APs": (lambda result: result["metrics"]["APs"], 3),
    "paper mAP50": (lambda result: result["metrics"]["paper"]["mAP50"], 3),
    "M params": (lambda result: result["profile"]["params_fused"] / 1e6, 2),
    "GFLOPs": (lambda result: result["profile"]["gflops"], 2),
    "FPS": (lambda result: result["profile"]["fps"], 1),
}
HEADINGS = ["Row", "Seeds", *COLUMNS]


def summary_row(label: str, results: Sequence[Result]) -> list[Any]:
    """Under HEADINGS: the means over a row's finished runs."""
    figures = (
        [value for result in results if (value := read(result)) is not None] for read, _ in COLUMNS.values()
    )
    return [label, len(results), *(statistics.fmean(values) if values else None for values in figures)]


def print_summary(title: str, rows: Sequence[list[Any]]) -> None:
    table = Table(
        title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True
    )
    table.add_column(HEADINGS[0], overflow="fold")
    for heading in HEADINGS[1:]:
        table.add_column(heading.replace(" ", "\n"), justify="right", no_wrap=True)
    for label, seeds, *means in rows:
        cells = (
            "–" if mean is None else f"{mean:.{decimals}f}"
            for mean, (_, decimals) in zip(means, COLUMNS.values(), strict=True)
        )
        table.add_row(label, str(seeds), *cells)
    console.print()
    console.print(table, soft_wrap=False)
