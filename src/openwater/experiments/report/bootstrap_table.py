"""Differences from the baseline with a paired bootstrap's interval, which needs only one seed."""

from collections.abc import Sequence

import numpy as np

from openwater.experiments.report.analyses import Analyses
from openwater.experiments.report.cells import DIFFERENCE_FIELDS, ROW, difference_cell, label_cell
from openwater.experiments.report.comparisons import Comparison, Entry
from openwater.experiments.report.measures import ACCURACY, OPTIONAL, Measure, chosen_measures
from openwater.experiments.report.significance import CONFIDENCE, Difference, difference_over_resamples
from openwater.experiments.report.table_formats import Column, Sheet

METRIC_NAMES = {measure: name for name, measure in (ACCURACY | OPTIONAL).items()}


class Bootstrap:
    def __init__(self, comparison: Comparison, analyses: Analyses) -> None:
        self.comparison, self.analyses = comparison, analyses
        self.resampling = analyses.resamplings.get(comparison.baseline.fingerprint)

    @property
    def subject(self) -> str:
        assert self.resampling
        return f"the {self.resampling.units:,} scored {self.resampling.unit}"

    def difference(self, entry: Entry, measure: Measure) -> Difference | None:
        """None unless it has an interval."""
        plain = self.comparison.difference(entry, measure)
        own, base = (self._resampled(one, measure) for one in (entry, self.comparison.baseline))
        if self.resampling is None or plain is None or own is None or base is None:
            return None
        units = self.resampling.effective_units(METRIC_NAMES[measure])
        return difference_over_resamples(plain.value, own - base, units)

    def sheet(self, chosen: Sequence[str] | None = None) -> Sheet | None:
        """`chosen` is the report's `columns`."""
        comparison = self.comparison
        others = [entry for entry in comparison.scored if entry is not comparison.baseline]
        columns = {
            measure: differences
            for measure in chosen_measures(chosen)
            if any(differences := [self.difference(entry, measure) for entry in others])
        }
        if not columns or not self.resampling:
            return None
        rows = [
            [label_cell(entry), *(difference_cell(own, comparison.notation) for own in differences)]
            for entry, *differences in zip(others, *columns.values(), strict=True)
        ]
        notes = [
            f"In brackets, the {CONFIDENCE:.0%} confidence interval of a paired bootstrap over "
            f"{self.subject}. It covers scoring these trained models on other such {self.resampling.unit}, "
            "and not training them again with other seeds. ≈ marks a difference whose interval holds zero. "
            "The intervals are not corrected for making many comparisons."
        ]
        warning = ""
        if self.resampling.unit == "images":
            warning = (
                "Too few clips are known, so images were resampled. "
                "If they are frames of a few videos, these intervals are too narrow for other flights."
            )
        headings = [Column(f"Δ {measure.heading}", measure.group, DIFFERENCE_FIELDS) for measure in columns]
        title = f"Differences from {comparison.baseline.label}, over {self.resampling.unit}"
        return Sheet("bootstrap", title, [ROW, *headings], rows, notes, warning)

    def _resampled(self, entry: Entry, measure: Measure) -> np.ndarray | None:
        """The mean over its seeds, as the row's figure is."""
        seeds = [seed.resampled.get(METRIC_NAMES.get(measure, "")) for seed in self.analyses.of(entry)]
        found = [values for values in seeds if values is not None]
        return np.mean(found, 0) if found and len(found) == len(entry.runs) else None
