"""How far a figure moves from seed to seed, and whether a difference is larger than that."""

import math
import statistics
from collections.abc import Iterable
from typing import NamedTuple

from scipy.special import stdtrit

CONFIDENCE = 0.95


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # the sample's standard deviation; unknown with one seed
    seeds: int


class Difference(NamedTuple):
    value: float
    margin: float | None  # half the confidence interval; unknown unless both sides have two seeds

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
    return Difference(value, float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * math.sqrt(a + b))
