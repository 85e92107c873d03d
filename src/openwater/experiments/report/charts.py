"""The charts of one comparison. A row keeps its colour, marker and dashes in all of them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from openwater.evaluation.breakdowns import RECALLS
from openwater.experiments.report.analyses import Analyses
from openwater.experiments.report.breakdowns import Band, Breakdown
from openwater.experiments.report.chart_style import (
    INK,
    MUTED,
    Drawing,
    make_panels,
    score_axis,
    short_names,
    shorten,
    wrap,
)
from openwater.experiments.report.comparisons import Comparison, Entry
from openwater.experiments.report.measures import COST, Measure, chosen_measures, of_class
from openwater.experiments.report.significance import CONFIDENCE, Spread

# After Okabe and Ito's, which colour-blind readers can tell apart. The baseline is black.
COLOURS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#7b4fb3",
    "#8c6d31",
    "#9aa5b1",
    "#b5bd00",
)
MARKERS = "sD^vPX<>ph"
DASHES = (  # on and off, in line widths. The baseline is solid.
    (4, 1.5),
    (1, 1.2),
    (5, 1.2, 1, 1.2),
    (2.2, 2.2),
    (8, 2),
    (4, 1.2, 1, 1.2, 1, 1.2),
    (1, 3),
    (7, 1.2, 3, 1.2),
    (1, 1, 1, 3.5),
    (4, 4),
)
MOST_CLASSES = 12  # the table has them all
USUAL_DIFFERENCES = ("mAP50", "mAP50_95", "AP", "APs")
HISTORY_TITLES = {"AP": "COCO AP", "APs": "COCO APs", "paper_mAP50": "YOLO-style mAP50"}


class Charts:
    def __init__(self, comparison: Comparison, analyses: Analyses) -> None:
        self.comparison, self.analyses, self.notation = comparison, analyses, comparison.notation
        self.entries = comparison.drawn
        self.split = analyses.splits.get(self.entries[0].fingerprint)
        self.analysed = [entry for entry in self.entries if analyses.of(entry)]
        self.has_seeds = any(len(entry.runs) > 1 for entry in self.entries)
        self.bars_note = (
            f" Bars are one standard deviation over {comparison.repeats}." if self.has_seeds else ""
        )
        self.mean_note = f", averaged over {comparison.repeats}" if self.has_seeds else ""
        others = [entry for entry in self.entries if entry is not comparison.baseline]
        self.looks: dict[Entry, dict[str, Any]] = {comparison.baseline: {"color": INK, "marker": "o"}}
        self.lines = {comparison.baseline: self.looks[comparison.baseline] | _along_a_line("-", 0)}
        for number, (entry, colour, marker, dashes) in enumerate(
            zip(others, COLOURS, MARKERS, DASHES, strict=False), 1
        ):
            self.looks[entry] = {"color": colour, "marker": marker}
            self.lines[entry] = self.looks[entry] | _along_a_line((0, dashes), number / len(self.entries))
        self.classes, self.class_note = comparison.classes, ""
        if len(self.classes) > MOST_CLASSES:
            counts = (
                dict(zip(self.split.classes, self.split.class_counts(), strict=True)) if self.split else {}
            )
            self.classes = sorted(self.classes, key=lambda name: -counts.get(name, 0))[:MOST_CLASSES]
            self.class_note = f" Only {MOST_CLASSES} classes are drawn."

    def differences(self, chosen: Sequence[str] | None = None) -> Drawing | None:
        """`chosen` is the report's `columns`."""
        baseline = self.comparison.baseline
        others = [entry for entry in self.entries if entry is not baseline]
        measures = [measure for measure in chosen_measures(chosen or USUAL_DIFFERENCES) if measure.is_score]
        if not baseline.runs or not others or not measures:
            return None
        figure, grid = make_panels(len(measures), 4, 0.3 * len(others) + 0.8, extra=0)
        for number, (axes, measure) in enumerate(zip(grid, measures, strict=True)):
            axes.axvline(0, color=INK, linewidth=0.9)
            for position, entry in enumerate(others):
                if difference := self.comparison.difference(entry, measure):
                    hollow: dict[str, Any] = (
                        {} if difference.verdict in ("better", "worse") else {"mfc": "white"}
                    )
                    value, interval = difference.value, difference.interval
                    bars = [[abs(end - value)] for end in interval] if interval else None
                    axes.errorbar(value, position, xerr=bars, **self.looks[entry], **hollow)
            axes.set_yticks(range(len(others)), short_names([entry.label for entry in others], 24), color=INK)
            axes.tick_params(labelleft=number % 4 == 0)
            score_axis(axes.xaxis, self.notation, f"Δ {measure.name}")
            axes.set(label=measure.name, ylim=(len(others) - 0.4, -0.6))
            axes.xaxis.set_major_locator(MaxNLocator(4))
        caption = (
            f"Bars are {CONFIDENCE:.0%} confidence intervals over {self.comparison.repeats}. "
            "A marker is filled where the difference is beyond that noise."
            if len(baseline.runs) > 1
            else "With one seed, seed noise is unknown, so there are no intervals."
        )
        return Drawing("differences", "Each row minus the baseline", caption, figure)

    def trade_offs(self, accuracy: Measure) -> Drawing | None:
        latency, size = COST["ms"], COST["params"]
        pairs = [
            (x, y)
            for x, y in ((latency, accuracy), (size, accuracy), (size, latency))
            if any(entry.spread(x) and entry.spread(y) for entry in self.entries)
        ]
        if not pairs or len(self.entries) < 2:
            return None
        figure, grid = make_panels(len(pairs), 3, 2.9)
        titles = {latency: "ms per image in batches", size: "Parameters (M)", accuracy: accuracy.heading}
        names = {latency: "latency", size: "parameters", accuracy: accuracy.heading}
        for axes, (x, y) in zip(grid, pairs, strict=True):
            for entry in self.entries:
                if (across := entry.spread(x)) and (up := entry.spread(y)):
                    axes.errorbar(across.mean, up.mean, up.deviation, markersize=7, **self.looks[entry])
            axes.set(label=f"{names[y]} by {names[x]}", xlabel=titles[x], ylabel=titles[y])
            if y is accuracy:
                score_axis(axes.yaxis, self.notation, y.heading)
            axes.margins(0.12)
            axes.xaxis.set_major_locator(MaxNLocator(5))
        self.legend(figure, [entry for entry in self.entries if entry.spread(size) or entry.spread(latency)])
        ways = {run.get("profile", "timed_on") for entry in self.entries for run in entry.runs} - {None}
        caption = "Each row's mean." + self.bars_note
        if len(ways) > 1:
            caption += " The rows were not timed alike: see the table's notes."
        return Drawing("trade_offs", "Accuracy, latency and size", caption, figure)

    def training(self) -> Drawing | None:
        histories = {
            entry: pd.concat(found)
            for entry in self.entries
            if (found := [run.history for run in entry.runs if not run.history.empty])
        }
        if not histories:
            return None
        columns = dict.fromkeys(column for history in histories.values() for column in history)
        titles = HISTORY_TITLES | {name: f"Loss: {name[5:]}" for name in columns if name.startswith("loss_")}
        figure, grid = make_panels(len(titles), 3, 2.4)
        for axes, (column, title) in zip(grid, titles.items(), strict=True):
            for entry, history in histories.items():
                if column in history:
                    values = history[column].dropna().groupby(level="epoch").agg(["mean", "min", "max"])
                    look: dict[str, Any] = self.lines[entry] | ({"markevery": 1} if len(values) <= 12 else {})
                    axes.plot(values.index, values["mean"], **look)
                    axes.fill_between(
                        values.index, values["min"], values["max"], fc=look["color"], alpha=0.15
                    )
            axes.set(label=column, xlabel="Epoch", ylabel=title)
            if column in HISTORY_TITLES:
                score_axis(axes.yaxis, self.notation, title)
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5], integer=True, min_n_ticks=1))
        self.legend(figure, list(histories), lines=True)
        caption = "Validation accuracy and training losses."
        if self.has_seeds:
            caption += f" Bands span the {self.comparison.repeats}."
        return Drawing("training", "Training curves", caption, figure)

    def per_class(self) -> Drawing | None:
        if not self.classes:
            return None
        figure, grid = make_panels(3, 3, len(self.classes) * (0.09 * len(self.entries) + 0.18) + 0.6)
        for axes, key in zip(grid, ("P", "R", "AP"), strict=True):
            for entry, offset in zip(self.entries, self.offsets(), strict=True):
                means, deviations = _means_and_deviations(
                    [entry.spread(of_class(name, key)) for name in self.classes]
                )
                places = np.arange(len(self.classes)) + offset
                axes.errorbar(means, places, xerr=deviations, ls="", markersize=4.5, **self.looks[entry])
            axes.set_yticks(range(len(self.classes)), [wrap(name, 16) for name in self.classes], color=INK)
            axes.tick_params(labelleft=axes is grid[0])
            score_axis(axes.xaxis, self.notation, key)
            axes.set(label=key, xlim=(-0.03, 1.03), ylim=(len(self.classes) - 0.5, -0.5))
            axes.grid(False, axis="y")
            for band in range(0, len(self.classes), 2):
                axes.axhspan(band - 0.5, band + 0.5, fc="#f4f6f8", zorder=0)
        self.legend(figure, self.entries)
        caption = "YOLO-style P and R, and COCO's AP." + self.bars_note + self.class_note
        return Drawing("classes", "P, R and AP by class", caption, figure)

    def precision_recall(self) -> Drawing | None:
        if not (self.split and self.analysed and self.classes):
            return None
        names = self.split.classes
        shown = [("All classes", [names.index(name) for name in self.comparison.classes])]
        shown += [(shorten(name), [names.index(name)]) for name in self.classes]
        figure, grid = make_panels(len(shown), 3, 2.6)
        for axes, (title, labels) in zip(grid, shown, strict=True):
            for entry in self.analysed:
                precision = np.nanmean([seed.precision[labels] for seed in self.analyses.of(entry)], (0, 1))
                axes.plot(RECALLS, precision, **self.lines[entry])
            axes.set(title=title, xlim=(0, 1), ylim=(-0.01, 1.02))
            score_axis(axes.xaxis, self.notation, "Recall")
            score_axis(axes.yaxis, self.notation, "Precision")
        self.legend(figure, self.analysed, lines=True)
        caption = f"At IoU 0.5{self.mean_note}.{self.class_note}"
        return Drawing("precision_recall", "Precision and recall", caption, figure)

    def confusion(self) -> Drawing | None:
        if not (self.split and self.analysed):
            return None
        names = [*self.split.classes, "background"]
        per_line = _matrices_per_line(len(names))
        names = [wrap(name, 12) for name in names] if per_line == 3 else short_names(names, 14)
        figure, grid = make_panels(len(self.analysed), per_line, 6.6 / per_line + 1, extra=0)
        for number, (axes, entry) in enumerate(zip(grid, self.analysed, strict=True)):
            _draw_counts(axes, np.mean([seed.confusion for seed in self.analyses.of(entry)], 0))
            axes.set_title(shorten(entry.label))
            axes.set_xticks(
                range(len(names)), names, rotation=60, ha="right", va="center", rotation_mode="anchor"
            )
            axes.set_yticks(range(len(names)), names)
            axes.set(xlabel="Predicted", ylabel="True")
            axes.tick_params(labelleft=number % per_line == 0)
        caption = (
            f"Counts{self.mean_note}, at IoU 0.5 and the confidence of P and R; "
            "the shade is the share of the true class. "
            "The last column holds misses, and the last line false alarms."
        )
        return Drawing("confusion", "Confusion matrices", caption, figure)

    def breakdown(self, breakdowns: Sequence[Breakdown]) -> Drawing | None:
        if not breakdowns:
            return None
        figure, grid = make_panels(len(breakdowns), 3, 2.9)
        for axes, part in zip(grid, breakdowns, strict=True):
            for entry, offset in zip(self.entries, self.offsets(), strict=True):
                means, deviations = _means_and_deviations([band.figures[entry] for band in part.bands])
                axes.errorbar(np.arange(len(means)) + offset, means, deviations, ls="", **self.looks[entry])
            _name_bands(axes, part.bands)
            counted = ", with object counts" if part.bands[0].objects else ""
            axes.set(label=part.title, xlabel=part.title + counted, xlim=(-0.5, len(part.bands) - 0.5))
            score_axis(axes.yaxis, self.notation, part.measure)
            axes.set_ylim(np.clip(axes.get_ylim(), -0.02, 1.02).tolist())
            axes.grid(False, axis="x")
        self.legend(figure, self.entries)
        title = "Accuracy by " + ", ".join(part.title.lower() for part in breakdowns)
        return Drawing("breakdown", title, "The number of objects is in brackets." + self.bars_note, figure)

    def offsets(self) -> np.ndarray:
        """That set the rows side by side around one tick."""
        count = len(self.entries)
        return (np.arange(count) - (count - 1) / 2) * min(0.14, 0.75 / count)

    def legend(self, figure: Figure, entries: Sequence[Entry], lines: bool = False) -> None:
        labels = short_names([entry.label for entry in entries], 44)
        fitting = max(int(figure.get_figwidth() / (0.075 * max(map(len, labels)) + 0.7)), 1)
        columns = math.ceil(len(labels) / math.ceil(len(labels) / fitting))
        looks = (self.lines[entry] if lines else self.looks[entry] | {"linestyle": ""} for entry in entries)
        handles = [Line2D([], [], **look) for look in looks]
        figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def _along_a_line(dashes: Any, phase: float) -> dict[str, Any]:
    """A few markers, staggered by `phase` so that those of lines that coincide do not hide each other."""
    return {"linestyle": dashes, "markersize": 4, "markevery": (0.25 * phase, 0.25)}


def _means_and_deviations(figures: Sequence[Spread | None]) -> tuple[list[float], list[float]]:
    means = [figure.mean if figure else math.nan for figure in figures]
    return means, [(figure and figure.deviation) or 0.0 for figure in figures]


def _name_bands(axes: Axes, bands: Sequence[Band]) -> None:
    """Slanted, if they would collide in one column."""
    counts = [f"({band.objects:,})" if band.objects else "" for band in bands]
    names = [band.name for band in bands]
    is_crowded = len(bands) * max(map(len, names + counts)) > 38
    labels = [(" " if is_crowded else "\n").join(pair).strip() for pair in zip(names, counts, strict=True)]
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(range(len(bands)), labels, size=8, **slant)


def _matrices_per_line(classes: int) -> int:
    if classes <= 7:
        return 3
    return 2 if classes <= MOST_CLASSES else 1


def _draw_counts(axes: Axes, counts: np.ndarray) -> None:
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1e-9)
    edges = np.arange(len(counts) + 1) - 0.5
    axes.grid(False)
    axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelcolor=MUTED)
    if len(counts) > 2 * MOST_CLASSES:  # the cells are too small for numbers
        return
    for row, column in zip(*np.nonzero(counts), strict=True):
        count, colour = counts[row, column], "white" if shares[row, column] > 0.55 else INK
        text = f"{count:.2g}" if count < 10 else f"{count:,.0f}"
        axes.text(column, row, text, ha="center", va="center", color=colour, size=8, in_layout=False)
