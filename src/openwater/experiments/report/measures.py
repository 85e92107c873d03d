"""The figures that a report shows, and where a result keeps each."""

from dataclasses import dataclass

from openwater.experiments.runs.stored import Run

PAPERS, COCO = "Papers' metrics", "COCO"


@dataclass(frozen=True)
class Measure:
    heading: str
    group: str
    keys: tuple[str, ...]
    decimals: int = 3
    unit: float = 1

    def of(self, run: Run) -> float | None:
        value = run.get(*self.keys)
        return None if value is None else value / self.unit


# By the names that a sweep's published figures use.
ACCURACY = {
    "P": Measure("P", PAPERS, ("metrics", "paper", "P")),
    "R": Measure("R", PAPERS, ("metrics", "paper", "R")),
    "mAP50": Measure("mAP50", PAPERS, ("metrics", "paper", "mAP50")),
    "mAP50_95": Measure("mAP50:95", PAPERS, ("metrics", "paper", "mAP50_95")),
    "AP": Measure("AP", COCO, ("metrics", "AP")),
    "AP50": Measure("AP50", COCO, ("metrics", "AP50")),
    "APs": Measure("APs", COCO, ("metrics", "APs")),
}
COST = {
    "params": Measure("Params (M)", "Size", ("profile", "params_fused"), 2, 1e6),
    "gflops": Measure("GFLOPs", "Size", ("profile", "gflops"), 2),
    "fps": Measure("FPS", "Speed", ("profile", "fps"), 1),
    "ms": Measure("ms/image", "Speed", ("profile", "ms_per_image"), 2),
}


def of_class(name: str, key: str) -> Measure:
    """`key` is one of ACCURACY."""
    whole = ACCURACY[key]
    place = ("metrics", "paper") if key.startswith("mAP") else ("metrics",)
    return Measure(whole.heading, whole.group, (*place, "per_class", name, key))
