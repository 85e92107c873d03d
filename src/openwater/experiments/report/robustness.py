"""The table and the chart of accuracy under simulated corruptions."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from openwater.data.corruption_kinds import KINDS, SIMULATED, STRENGTHS
from openwater.experiments.report.cells import (
    ROW,
    WITH_SPREAD,
    best_in_bold,
    by_rows,
    label_cell,
    switch_cell,
)
from openwater.experiments.report.chart_style import Drawing, make_panels, score_axis
from openwater.experiments.report.charts import Charts
from openwater.experiments.report.comparisons import Comparison, Entry
from openwater.experiments.report.significance import Spread, spread
from openwater.experiments.report.table_formats import Cell, Column, Sheet
from openwater.experiments.runs.stored import Run, scored_kinds


class Robustness:
    """Of a comparison's runs that were scored under corruptions. Without any, it has no table or chart."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.runs = {
            entry: runs
            for entry in comparison.scored
            if (runs := [run for run in entry.runs if scored_kinds(run.result)])
        }
        scored = [scored_kinds(run.result) for runs in self.runs.values() for run in runs]
        self.kinds = [kind for kind in KINDS if any(kind in own for own in scored)]
        # Means over different kinds could not be compared.
        self.shared = [kind for kind in self.kinds if all(kind in own for own in scored)]

    def sheet(self) -> Sheet | None:
        if not self.runs:
            return None
        entries, notation = list(self.runs), self.comparison.notation
        columns = {ROW: list(map(label_cell, entries))}
        if any(map(self._rehearsed, entries)):
            columns[Column("Trained on similar", kind="switch")] = list(map(self._mark, entries))
        figures = {("Clean", "AP"): [self._clean(entry) for entry in entries]}
        for kind in self.kinds:
            figures[_title(kind), "AP"] = [self._ap(entry, [kind]) for entry in entries]
        if self.shared:
            figures["Mean", "AP"] = [self._ap(entry, self.shared) for entry in entries]
            figures["Ratio", ""] = [self._ratio(entry) for entry in entries]
        for (heading, group), spreads in figures.items():
            columns[Column(heading, group, WITH_SPREAD)] = best_in_bold(spreads, notation)
        rows = by_rows(columns.values())
        return Sheet("robustness", "AP under corruption", list(columns), rows, self._notes(), SIMULATED)

    def chart(self, charts: Charts) -> Drawing | None:
        if not (entries := [entry for entry in charts.entries if entry in self.runs]):
            return None
        panels = {_title(kind): [kind] for kind in self.kinds}
        if len(self.shared) > 1:
            panels[f"Mean of {len(self.shared)} kinds"] = self.shared
        figure, grid = make_panels(len(panels), 4, 2.4)
        for axes, (title, kinds) in zip(grid, panels.items(), strict=True):
            for entry in entries:
                points = [self._clean(entry), *(self._ap(entry, kinds, name) for name in STRENGTHS)]
                means = [point.mean if point else math.nan for point in points]
                deviations = [(point and point.deviation) or 0.0 for point in points]
                look: dict[str, Any] = charts.lines[entry] | {"markevery": 1}
                axes.errorbar(range(len(points)), means, deviations, **look)
            axes.set_xticks(range(1 + len(STRENGTHS)), ["clean", *STRENGTHS])
            axes.set(title=title, xlabel="Simulated strength")
            score_axis(axes.yaxis, self.comparison.notation, "AP")
        top = max(axes.get_ylim()[1] for axes in grid)
        for axes in grid:
            axes.set_ylim(0, top)
        charts.legend(figure, entries, lines=True)
        caption = " ".join([SIMULATED + charts.bars_note, *self._training_notes(entries)])
        return Drawing("robustness", "AP by kind and strength of corruption", caption, figure)

    def _clean(self, entry: Entry) -> Spread | None:
        return spread(run.metrics["AP"] for run in self.runs[entry])

    def _ap(self, entry: Entry, kinds: Sequence[str], *strength: str) -> Spread | None:
        return spread(_mean_ap(run, kinds, *strength) for run in self.runs[entry])

    def _ratio(self, entry: Entry) -> Spread | None:
        pairs = ((_mean_ap(run, self.shared), run.metrics["AP"]) for run in self.runs[entry])
        return spread(mean / clean for mean, clean in pairs if clean)

    def _trained_on(self, entry: Entry) -> list[str] | None:
        kinds: list[str] | None = self.runs[entry][0].get("robustness", "trained_on")
        return kinds

    def _rehearsed(self, entry: Entry) -> list[str]:
        return [kind for kind in self.kinds if kind in (self._trained_on(entry) or [])]

    def _mark(self, entry: Entry) -> Cell:
        return Cell() if self._trained_on(entry) is None else switch_cell(bool(self._rehearsed(entry)))

    def _training_notes(self, entries: Sequence[Entry]) -> list[str]:
        notes = [
            f"{entry.label} was trained on transforms like {_listed(kinds)}, which favours it there."
            for entry in entries
            if (kinds := self._rehearsed(entry))
        ]
        if unknown := [entry.label for entry in entries if self._trained_on(entry) is None]:
            notes.append(f"The training augmentation is unknown for {', '.join(unknown)}.")
        return notes

    def _notes(self) -> list[str]:
        notes = ["Each kind's AP is the mean over three strengths."]
        if not self.shared:
            notes.append("No kind was scored for every run, so there is no mean.")
        else:
            over = (
                "the kinds" if self.shared == self.kinds else f"{_listed(self.shared)}, which all runs have"
            )
            notes.append(f"Mean is over {over}, and Ratio is Mean divided by Clean.")
        if any(len(runs) > 1 for runs in self.runs.values()):
            notes.append("± is the standard deviation over a row's runs.")
        notes += self._training_notes(list(self.runs))
        if unscored := [entry.label for entry in self.comparison.scored if entry not in self.runs]:
            notes.append(f"Not scored under corruptions: {', '.join(unscored)}.")
        for entry, runs in self.runs.items():
            counts = {sum(kind in scored_kinds(run.result) for run in runs) for kind in self.kinds}
            if (fewest := min(counts - {0})) < len(entry.runs):
                notes.append(f"{entry.label} has figures from only {fewest} of its {len(entry.runs)} runs.")
        return notes


def _mean_ap(run: Run, kinds: Sequence[str], *strength: str) -> float:
    """At one strength or over all. It is NaN if the run lacks a kind."""
    values = [run.get("robustness", "kinds", kind, *strength, "AP") for kind in kinds]
    return math.nan if None in values else statistics.fmean(values)


def _title(kind: str) -> str:
    return kind.replace("_", " ").capitalize()


def _listed(kinds: Sequence[str]) -> str:
    return ", ".join(kinds).replace("_", " ")
