"""How far a figure moves over seeds, folds or scored clips, and whether a difference is larger than that."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

CONFIDENCE = 0.95


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # the sample's standard deviation; unknown with one seed
    seeds: int  # or folds


class Difference(NamedTuple):
    value: float
    margin: float | None  # half the confidence interval, if there is enough to tell the noise by

    @property
    def interval(self) -> tuple[float, float] | None:
        """Two scores differ by at most 1, however wide a few seeds or clips leave the margin."""
        if self.margin is None:
            return None
        return max(self.value - self.margin, -1.0), min(self.value + self.margin, 1.0)

    @property
    def verdict(self) -> str:
        if self.margin is None:
            return "unknown"
        if abs(self.value) <= self.margin:
            return "within noise"
        return "better" if self.value > 0 else "worse"


def spread(figures: Iterable[float | None]) -> Spread | None:
    values = [float(value) for value in figures if value is not None and not math.isnan(value)]
    if not values:
        return None
    return Spread(statistics.mean(values), statistics.stdev(values) if len(values) > 1 else None, len(values))


def difference(row: Spread, baseline: Spread) -> Difference:
    """Welch's interval. Seeds are not paired: one seed starts two architectures from unrelated weights."""
    value = row.mean - baseline.mean
    if row.deviation is None or baseline.deviation is None:
        return Difference(value, None)
    a, b = row.deviation**2 / row.seeds, baseline.deviation**2 / baseline.seeds
    if not a + b:
        return Difference(value, 0.0)
    freedom = (a + b) ** 2 / (a**2 / (row.seeds - 1) + b**2 / (baseline.seeds - 1))
    return Difference(value, _margin(a + b, freedom))


def difference_over_folds(row: Sequence[float | None], baseline: Sequence[float | None]) -> Difference | None:
    """A paired t interval, with Nadeau and Bengio's correction: folds share most of their training images."""
    changes = spread(None if a is None or b is None else a - b for a, b in zip(row, baseline, strict=True))
    if changes is None or changes.deviation is None:
        return changes and Difference(changes.mean, None)
    folds = changes.seeds
    return Difference(changes.mean, _margin(changes.deviation**2 * (1 / folds + 1 / (folds - 1)), folds - 1))


def difference_over_resamples(value: float, changes: np.ndarray, effective_units: float) -> Difference | None:
    """From the difference in each resample of a paired bootstrap, if there are units enough to resample.

    Percentiles would be too narrow with a few dozen clips of unequal size, so this is a t interval.
    """
    changes = changes[~np.isnan(changes)]
    if effective_units < 2 or len(changes) < 2:
        return None
    freedom = effective_units - 1
    return Difference(value, _margin(changes.var(ddof=1) * effective_units / freedom, freedom))


def _margin(variance: float, freedom: float) -> float:
    return float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * math.sqrt(variance)
