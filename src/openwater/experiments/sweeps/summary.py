"""The table that is printed when a run or a sweep ends."""

import json
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from openwater.console import console, print_table
from openwater.data.corruption_kinds import SIMULATED
from openwater.experiments.runs.stored import scored_kinds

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
ROBUSTNESS_COLUMNS = {
    "clean": ("Clean\nAP", ".3f"),
    "mean": ("Corrupted\nAP", ".3f"),
    "ratio": ("Ratio", ".3f"),
    "rehearsed": ("Trained on\nsimilar", ""),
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


def print_robustness(rows: Mapping[str, Sequence[Result]], kinds: Sequence[str]) -> None:
    """The means over each row's finished runs, if those have been scored under `kinds`."""
    lines = {}
    for label, results in rows.items():
        if kinds and results and all(scored_kinds(result).keys() >= set(kinds) for result in results):
            clean = statistics.fmean(result["metrics"]["AP"] for result in results)
            stored = [result["robustness"] for result in results]
            mean = statistics.fmean(one["kinds"][kind]["AP"] for one in stored for kind in kinds)
            rehearsed = "yes" if set(kinds) & set(stored[0]["trained_on"] or ()) else "no"
            ratio = mean / clean if clean else None
            lines[label] = {"clean": clean, "mean": mean, "ratio": ratio, "rehearsed": rehearsed}
    if lines:
        console.print(f"Under {', '.join(kinds)}. {SIMULATED}")
        print_table(HEADINGS[0], ROBUSTNESS_COLUMNS, lines)
