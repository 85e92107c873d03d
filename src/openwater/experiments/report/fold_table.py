"""A cross-validation's table: each fold's score, their mean and spread, and the paired difference."""

from dataclasses import replace

from openwater.experiments.report.cells import (
    DIFFERENCE_FIELDS,
    ROW,
    WITH_SPREAD,
    best_in_bold,
    by_rows,
    difference_cell,
    label_cell,
)
from openwater.experiments.report.comparison_tables import interval_note, seed_notes
from openwater.experiments.report.comparisons import Comparison
from openwater.experiments.report.measures import Measure
from openwater.experiments.report.significance import spread
from openwater.experiments.report.table_formats import Column, Sheet


def folds_sheet(comparison: Comparison, metric: Measure) -> Sheet | None:
    if not comparison.folds:
        return None
    entries, notation = comparison.scored, comparison.notation
    columns = {ROW: [label_cell(entry) for entry in entries]}
    by_fold = zip(*(entry.by_fold(metric.of) for entry in entries), strict=True)
    for fold, figures in zip(comparison.folds, by_fold, strict=True):
        column = Column(str(fold), f"{metric.heading} on fold")
        cells = best_in_bold((spread([figure]) for figure in figures), notation)
        columns[column] = [replace(cell, data=cell.data[:1]) for cell in cells]
    means = (entry.spread(metric) for entry in entries)
    columns[Column(f"Mean {metric.heading}", "", WITH_SPREAD)] = best_in_bold(means, notation)
    notes = seed_notes(comparison)
    if any(differences := [comparison.difference(entry, metric) for entry in entries]):
        column = Column(f"Δ {metric.heading}", "", DIFFERENCE_FIELDS)
        columns[column] = [difference_cell(difference, notation) for difference in differences]
        notes += [f"Δ is the difference from {comparison.baseline.label}.", interval_note(comparison)]
    return Sheet("folds", "Cross-validation", list(columns), by_rows(columns.values()), notes)
