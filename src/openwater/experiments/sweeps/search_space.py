"""What `hydra/sweeper=optuna` searches, and how. conf/hydra/sweeper/optuna.yaml has the defaults."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from hydra.core.override_parser.types import IntervalSweep, RangeSweep, Sweep

from openwater.config.composing import Configs, key_of, parse
from openwater.config.fields import Section, parse_settings, setting
from openwater.config.train import JobConfig
from openwater.errors import OpenwaterError
from openwater.experiments.sweeps.axes import MOST_JOBS, list_values

Point = dict[str, float]  # key → a number in its interval, or the position of one of its values


@dataclass(frozen=True)
class SearchSettings:
    """The keys of Hydra's Optuna plugin, and `metric`."""

    metric: str
    direction: Literal["maximize", "minimize"]
    n_trials: int = setting(least=1, most=MOST_JOBS)
    n_jobs: int | None = setting(least=1)
    study_name: str | None = setting()
    sampler: Section = setting()


@dataclass(frozen=True)
class Interval:
    element: str  # the key, with any + before it
    low: float  # both are whole numbers in int(interval(…))
    high: float
    is_logarithmic: bool

    @property
    def scale(self) -> str:
        return "log" if self.is_logarithmic else "linear"

    def override(self, value: float) -> str:
        return f"{self.element}={value!r}"

    def extremes(self) -> Sequence[float]:
        return self.low, self.high


@dataclass(frozen=True)
class Listed:
    overrides: list[str]
    is_ordered: bool  # a range's neighbours are alike, and a choice's are not

    @property
    def scale(self) -> str:
        return "linear" if self.is_ordered else "choice"

    def override(self, position: float) -> str:
        return self.overrides[int(position)]

    def extremes(self) -> Sequence[float]:
        return (0, len(self.overrides) - 1) if self.is_ordered else range(len(self.overrides))


@dataclass(frozen=True)
class SearchSpace:
    settings: SearchSettings
    dimensions: dict[str, Interval | Listed]
    overrides: list[str]  # the searched ones in their places
    each_seed: Callable[[list[str]], list[JobConfig]]

    def chosen(self, point: Point) -> dict[str, str]:
        """Each searched key's override."""
        return {key: dimension.override(point[key]) for key, dimension in self.dimensions.items()}

    def compose(self, point: Point) -> list[JobConfig]:
        chosen = self.chosen(point)
        parsed = map(parse, self.overrides)
        return self.each_seed(
            [chosen[one.key_or_group] if one.is_sweep_override() else str(one.input_line) for one in parsed]
        )

    def extremes(self) -> Iterator[Point]:
        """The first value of every key, and then each of its choices, or its other end, one key at a time."""
        first = {key: dimension.extremes()[0] for key, dimension in self.dimensions.items()}
        yield first
        for key, dimension in self.dimensions.items():
            yield from (first | {key: value} for value in dimension.extremes()[1:])


def is_search(sweeper: dict[str, Any]) -> bool:
    """Refuses any sweeper but Hydra's basic one and Optuna's."""
    name = str(sweeper.get("_target_")).rpartition(".")[2]
    if name not in ("BasicSweeper", "OptunaSweeper"):
        raise OpenwaterError(f"hydra/sweeper is basic or optuna, and {name} is not supported.")
    if name == "BasicSweeper" and sweeper.get("max_batch_size") is not None:
        raise OpenwaterError(
            "hydra.sweeper.max_batch_size would have no effect. "
            "Use jobs=, or on Slurm hydra.launcher.array_parallelism."
        )
    return name == "OptunaSweeper"


def read_search_space(
    configs: Configs,
    sweeper: dict[str, Any],
    overrides: list[str],
    each_seed: Callable[[list[str]], list[JobConfig]],
) -> SearchSpace:
    if sweeper.get("storage"):
        raise OpenwaterError(
            "hydra.sweeper.storage would have no effect. A search is stored with its runs, under output=."
        )
    keys = {key: value for key, value in sweeper.items() if key not in ("_target_", "params", "storage")}
    settings = parse_settings(SearchSettings, keys, "hydra.sweeper.")
    searched = [one for one in map(parse, overrides) if one.is_sweep_override()]
    if not searched:
        raise OpenwaterError(
            "There is nothing to search. Add a key such as 'recipe.lr=interval(0.001, 0.02)'."
        )
    dimensions = {one.key_or_group: _read_dimension(configs, str(one.input_line)) for one in searched}
    if settings.n_jobs and "jobs" not in map(key_of, overrides):
        overrides = [*overrides, f"jobs={settings.n_jobs}"]
    return SearchSpace(settings, dimensions, overrides, each_seed)


def _read_dimension(configs: Configs, override: str) -> Interval | Listed:
    parsed = parse(override)
    sweep = parsed.value()
    is_logarithmic = isinstance(sweep, Sweep) and "log" in sweep.tags
    if isinstance(sweep, IntervalSweep) and not parsed.is_hydra_override():
        assert sweep.start is not None
        assert sweep.end is not None
        if not -math.inf < sweep.start < sweep.end < math.inf:
            raise OpenwaterError(f"{override} must go from a lower number to a higher one.")
        if is_logarithmic and sweep.start <= 0:
            raise OpenwaterError(f"{override} must start above 0 to be searched in the logarithm.")
        return Interval(parsed.get_key_element(), sweep.start, sweep.end, is_logarithmic)
    if is_logarithmic:
        raise OpenwaterError(f"In {override}, tag(log, …) takes interval(…) or int(interval(…)).")
    is_ordered = isinstance(sweep, RangeSweep) and not sweep.shuffle
    return Listed(list_values(configs, override, multirun=True), is_ordered)
