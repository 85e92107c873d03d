"""The figures that a report shows, and where a result keeps each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from openwater.errors import OpenwaterError, suggest
from openwater.experiments.report.table_formats import SEARCH, YOLO_STYLE
from openwater.experiments.runs.stored import Run

COCO = "COCO"


@dataclass(frozen=True)
class Measure:
    heading: str
    group: str
    keys: tuple[str, ...]
    decimals: int | None = None  # None for a score, which the report's notation writes
    unit: float = 1

    @property
    def name(self) -> str:
        """For where no group stands above it."""
        return f"{self.keys[-1]} {self.heading} px" if "by_size" in self.keys else self.heading

    @property
    def is_score(self) -> bool:
        return self.decimals is None

    def of(self, run: Run) -> float | None:
        value = run.get(*self.keys)
        return None if value is None else value / self.unit


# By the names that a sweep's published figures use.
ACCURACY = {
    "P": Measure("P", YOLO_STYLE, ("metrics", "paper", "P")),
    "R": Measure("R", YOLO_STYLE, ("metrics", "paper", "R")),
    "mAP50": Measure("mAP50", YOLO_STYLE, ("metrics", "paper", "mAP50")),
    "mAP50_95": Measure("mAP50:95", YOLO_STYLE, ("metrics", "paper", "mAP50_95")),
    "AP": Measure("AP", COCO, ("metrics", "AP")),
    "AP50": Measure("AP50", COCO, ("metrics", "AP50")),
    "APs": Measure("APs", COCO, ("metrics", "APs")),
    "R_FA0.1": Measure("R@0.1", SEARCH, ("metrics", "R_FA0.1")),
    "R_FA1": Measure("R@1", SEARCH, ("metrics", "R_FA1")),
}
COST = {
    "params": Measure("Params (M)", "Size", ("profile", "params_fused"), 2, 1e6),
    "gflops": Measure("GFLOPs", "Size", ("profile", "gflops"), 2),
    "fps": Measure("FPS", "Speed", ("profile", "fps"), 1),
    "ms": Measure("ms/image", "Speed", ("profile", "ms_per_image"), 2),
}
# Shown only when `columns` names them.
OPTIONAL = {key: Measure(key, COCO, ("metrics", key)) for key in ("AP75", "APm", "APl", "AR1", "AR10")}
SEEDS, TRAINING = "seeds", "training"  # columns that describe a row, and measure nothing
CLASS_KEYS = ("P", "R", "AP50", "AP")


def of_class(name: str, key: str) -> Measure:
    """`key` is one of ACCURACY."""
    whole = ACCURACY[key]
    place = ("metrics", "paper") if key.startswith("mAP") else ("metrics",)
    return Measure(whole.heading, whole.group, (*place, "per_class", name, key))


def of_size(name: str, key: str) -> Measure:
    """`name` is a bin's, such as "8-16"."""
    return Measure(describe_bin(name), f"{key} by size (px)", ("metrics", "by_size", name, key))


def describe_bin(name: str) -> str:
    return f"≥ {name.removesuffix('-inf')}" if name.endswith("-inf") else name.replace("-", "–")


def chosen_measures(columns: Sequence[str] | None) -> list[Measure]:
    """Those that `report columns=` names, in its order."""
    if columns is None:
        return list((ACCURACY | COST).values())
    return [_measure(key) for key in columns if key not in (SEEDS, TRAINING)]


def check_columns(columns: Iterable[str], bins: Iterable[str] = ()) -> None:
    """`bins` are the names of the report's size bins."""
    by_size = (f"{key}_{name}" for name in bins for key in ("AP", "AP50", "AP75"))
    known, given = [*_measures(), *by_size, SEEDS, TRAINING], list(columns)
    for key in given:
        if key not in known:
            raise OpenwaterError(f"There is no column {key}. {suggest(key, known)}")
        if given.count(key) > 1:
            raise OpenwaterError(f"columns has {key} twice. Give it once.")
    if not chosen_measures(given):
        raise OpenwaterError("columns names nothing to measure. Give some, as in columns=[AP,AP50,params].")


def _measure(key: str) -> Measure:
    metric, _, size = key.partition("_")
    return _measures().get(key) or of_size(size, metric)


def _measures() -> dict[str, Measure]:
    return ACCURACY | COST | OPTIONAL
