"""The plots of `evaluate`: what each class finds, and at what price."""

import math
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from openwater.evaluation.thresholds import RecallCurve
from openwater.files import atomic_writer

FALSE_ALARMS_PLOT = "recall_false_alarms.png"
PRECISION_PLOT = "precision_recall.png"
COLUMNS = 3
LINE, MARK = "#1f6fb2", "#d9480f"


def write_plots(folder: Path, curves: Mapping[str, RecallCurve], thresholds: Mapping[str, float]) -> None:
    """A panel for each class that has objects, with a mark at its threshold."""
    shown = {name: curve for name, curve in curves.items() if curve.objects}
    _write(folder / FALSE_ALARMS_PLOT, _draw_false_alarms, shown, thresholds)
    _write(folder / PRECISION_PLOT, _draw_precision, shown, thresholds)


def _draw_false_alarms(axes: Axes, curve: RecallCurve, threshold: float) -> None:
    point = curve.at(threshold)
    axes.plot(curve.false_alarms / curve.frames, curve.hits / curve.objects, color=LINE)
    _mark(axes, point["false_alarms_per_frame"], point["recall"], threshold)
    axes.set_xscale("symlog", linthresh=0.1)
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    most = max(curve.false_alarms.max(initial=0) / curve.frames, 1)
    axes.set(xlabel="False alarms per frame", ylabel="Recall at IoU 0.5", xlim=(0, most))


def _draw_precision(axes: Axes, curve: RecallCurve, threshold: float) -> None:
    point = curve.at(threshold)
    axes.plot(curve.hits / curve.objects, curve.hits / (curve.hits + curve.false_alarms), color=LINE)
    _mark(axes, point["recall"], point["precision"], threshold)
    axes.set(xlabel="Recall at IoU 0.5", ylabel="Precision", xlim=(0, 1))


def _mark(axes: Axes, x: float | None, y: float | None, threshold: float) -> None:
    if x is not None and y is not None:
        axes.plot(x, y, "o", color=MARK, clip_on=False)
        axes.text(
            0.98, 0.03, f"at threshold {threshold:.3g}", color=MARK, ha="right", transform=axes.transAxes
        )


def _write(
    path: Path,
    draw: Callable[[Axes, RecallCurve, float], None],
    curves: Mapping[str, RecallCurve],
    thresholds: Mapping[str, float],
) -> None:
    columns, rows = min(len(curves), COLUMNS), math.ceil(len(curves) / COLUMNS)
    figure = Figure(figsize=(3.8 * columns, 3.1 * rows), layout="constrained")
    for position, (name, curve) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(rows, columns, position)
        draw(axes, curve, thresholds[name])
        axes.set_title(f"{name} ({curve.objects:,})", parse_math=False)
        axes.set_ylim(0, 1.02)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    with atomic_writer(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a class name in a script that the font lacks
        figure.savefig(file, format="png", dpi=120)
