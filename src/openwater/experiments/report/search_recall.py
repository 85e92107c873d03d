"""The table and the curves of recall against false alarms per frame."""

import numpy as np
from matplotlib.ticker import FormatStrFormatter, NullLocator

from openwater.evaluation.false_alarms import BUDGETS, RATES
from openwater.experiments.report.cells import ROW, WITH_SPREAD, best_in_bold, by_rows, label_cell
from openwater.experiments.report.chart_style import MUTED, Drawing, make_panels, score_axis, shorten
from openwater.experiments.report.charts import Charts
from openwater.experiments.report.comparison_tables import seed_notes
from openwater.experiments.report.comparisons import Comparison
from openwater.experiments.report.measures import ACCURACY, of_class
from openwater.experiments.report.table_formats import Column, Sheet

EVERY_CLASS = "All classes"
TITLE = "Recall by false alarms per frame"
DEFINITION = (
    f"At IoU 0.5. “{EVERY_CLASS}” counts every object and every false alarm under one threshold; "
    "a single class has a threshold of its own, and counts only its own false alarms. "
    "The thresholds are chosen on the scored images."
)


def recall_sheet(comparison: Comparison) -> Sheet | None:
    entries = comparison.scored
    if not any(entry.spread(ACCURACY[key]) for entry in entries for key in BUDGETS):
        return None
    groups = [(EVERY_CLASS, [ACCURACY[key] for key in BUDGETS])]
    groups += [(name, [of_class(name, key) for key in BUDGETS]) for name in comparison.classes]
    columns = {ROW: [label_cell(entry) for entry in entries]}
    for group, measures in groups:
        for measure, rate in zip(measures, BUDGETS.values(), strict=True):
            figures = (entry.spread(measure) for entry in entries)
            columns[Column(f"{rate:g} FA", group, WITH_SPREAD)] = best_in_bold(figures, comparison.notation)
    notes = [*seed_notes(comparison), "Recall with at most so many false alarms (FA) per frame.", DEFINITION]
    return Sheet("recall", TITLE, list(columns), by_rows(columns.values()), notes)


def recall_chart(charts: Charts) -> Drawing | None:
    if not (charts.split and charts.analysed and charts.classes):
        return None
    panels = [(EVERY_CLASS, 0)]
    panels += [(shorten(name), 1 + charts.split.classes.index(name)) for name in charts.classes]
    figure, grid = make_panels(len(panels), 3, 2.6)
    for axes, (title, row) in zip(grid, panels, strict=True):
        axes.set(title=title, xlabel="False alarms per frame", xscale="log")
        axes.set(xlim=RATES[[0, -1]], ylim=(-0.01, 1.02))
        for rate in BUDGETS.values():
            axes.axvline(rate, color=MUTED, linewidth=0.6)
        for entry in charts.analysed:
            recall = np.nanmean([seed.recall[row] for seed in charts.analyses.of(entry)], 0)
            axes.plot(RATES, recall, **charts.lines[entry])
        axes.xaxis.set(major_formatter=FormatStrFormatter("%g"), minor_locator=NullLocator())
        score_axis(axes.yaxis, charts.notation, "Recall")
    charts.legend(figure, charts.analysed, lines=True)
    return Drawing("recall", TITLE, f"Recall{charts.mean_note}. {DEFINITION}{charts.class_note}", figure)
