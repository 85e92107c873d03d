"""The trials of a search: their table, and a chart of how the score depends on each searched key."""

import shlex
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from openwater.experiments.report.chart_style import INK, MUTED, Drawing, make_panels, score_axis, short_names
from openwater.experiments.report.charts import COLOURS
from openwater.experiments.report.comparisons import Comparison
from openwater.experiments.report.table_formats import Cell, Column, Sheet
from openwater.experiments.sweeps.summary import format_value

Trial = dict[str, Any]  # as in the search's manifest


class Trials:
    def __init__(self, comparison: Comparison, search: dict[str, Any]) -> None:
        self.search, self.metric, self.scales = search, search["metric"], search["scales"]
        self.notation = comparison.notation
        self.is_maximised = search["direction"] == "maximize"
        self.finished = [trial for trial in search["trials"] if trial["status"] == "finished"]
        self.ranked = sorted(self.finished, key=lambda trial: trial["score"], reverse=self.is_maximised)
        self.folders = {
            entry.runs[0].get("settings_id"): ", ".join(run.path.name for run in entry.runs)
            for entry in comparison.scored
        }

    def finding(self) -> str:
        if not self.ranked:
            return "No trial has finished."
        best = self.ranked[0]
        return (
            f"Of {len(self.ranked)} finished trials, trial {best['trial']} has the "
            f"{'highest' if self.is_maximised else 'lowest'} {self.notation.titled(self.metric)}, "
            f"{self.notation.text(best['score'])}: " + shlex.join(best["overrides"])
        )

    def sheet(self) -> Sheet:
        others = [trial for trial in self.search["trials"] if trial["status"] != "finished"]
        columns = [
            Column("Trial", kind="text"),
            *(Column(key, "Searched") for key in self.scales),
            Column(self.metric),
            Column("Status", kind="text"),
            Column("Run", kind="text"),
        ]
        notes = ["The best of many trials owes part of its lead to luck: confirm it with other seeds."]
        if self.search["holdout"]:
            notes.append(f"Scores are on the {self.search['holdout']:.0%} of train that was held out.")
        else:
            notes.append("These trials were tuned on val, so their scores there are too high to report.")
        notes += [f"Trial {trial['trial']} failed: {trial['error']}" for trial in others if trial["error"]]
        return Sheet("trials", "Trials", columns, [self._row(one) for one in (*self.ranked, *others)], notes)

    def _row(self, trial: Trial) -> list[Cell]:
        values = (trial["values"][key] for key in self.scales)
        score = Cell()
        if trial["status"] == "finished":
            style = "best" if trial["score"] == self.ranked[0]["score"] else ""
            score = Cell(
                self.notation.text(trial["score"]), (trial["score"],), "", style, self.notation.percent
            )
        folders = self.folders.get(trial["settings_id"])
        return [
            Cell.plain(trial["trial"]),
            *(Cell(format_value(one), (one if _is_number(one) else format_value(one),)) for one in values),
            score,
            Cell.plain(trial["status"], "worse" if trial["status"] == "failed" else ""),
            Cell.plain(folders, "quiet") if folders else Cell(),
        ]

    def chart(self) -> Drawing | None:
        if not self.finished:
            return None
        figure, (progress, *by_key) = make_panels(1 + len(self.scales), 3, 2.6, extra=0)
        numbers, scores = ([trial[key] for trial in self.finished] for key in ("trial", "score"))
        best_so_far = (np.maximum if self.is_maximised else np.minimum).accumulate(scores)
        progress.step(numbers, best_so_far, where="post", color=MUTED)
        progress.xaxis.set_major_locator(MaxNLocator(integer=True))
        self._scatter(progress, "trial", numbers)
        for axes, (key, scale) in zip(by_key, self.scales.items(), strict=True):
            values = [trial["values"][key] for trial in self.finished]
            if scale == "choice":
                names = list(map(format_value, values))
                ticks = sorted(set(names), key=lambda name: self.finished[names.index(name)]["point"][key])
                axes.set_xticks(
                    range(len(ticks)), short_names(ticks, 18), rotation=30 if len(ticks) > 4 else 0
                )
                axes.set_xlim(-0.5, len(ticks) - 0.5)
                values = list(map(ticks.index, names))
            elif scale == "log" and max(values) >= 10 * min(values):  # or it would have no ticks
                axes.set_xscale("log")
                axes.xaxis.set_major_locator(
                    LogLocator(subs=(1, 3) if max(values) < 300 * min(values) else (1,))
                )
                axes.xaxis.set_major_formatter("{x:g}")
                axes.xaxis.set_minor_formatter(NullFormatter())
            self._scatter(axes, key, values)
        caption = "Each dot is a finished trial, and the star is the best. The line is the best so far."
        return Drawing("trials", f"{self.metric} of the trials", caption, figure)

    def _scatter(self, axes: Axes, label: str, values: list[Any]) -> None:
        best = self.finished.index(self.ranked[0])
        axes.plot(values, [trial["score"] for trial in self.finished], "o", color=COLOURS[0], alpha=0.7)
        axes.plot(values[best], self.ranked[0]["score"], "*", color=INK, markersize=13)
        axes.set(label=label, xlabel=label)
        score_axis(axes.yaxis, self.notation, self.metric)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
