"""The table that is printed when a run or a sweep ends."""

import json
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from openwater.console import console, print_table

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


def format_value(value: Any) -> str:
    """One that a search tried, for reading."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else json.dumps(value)


def print_summary(title: str, rows: Sequence[list[Any]]) -> None:
    formats = {"Seeds": "d"} | {heading: f".{decimals}f" for heading, (_, decimals) in COLUMNS.items()}
    columns = {heading: (heading.replace(" ", "\n"), spec) for heading, spec in formats.items()}
    console.print(f"\n{title}")
    print_table(HEADINGS[0], columns, {label: dict(zip(formats, row, strict=True)) for label, *row in rows})
