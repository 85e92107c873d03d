"""What the commands return."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from openwater.errors import OpenwaterError

if TYPE_CHECKING:
    from openwater.sightings.flight import Flight


@dataclass(frozen=True, repr=False)
class Result:
    path: Path  # the folder that was written
    result: dict[str, Any]  # its result.json

    def _highlights(self) -> dict[str, Any]:
        return {}

    def __repr__(self) -> str:
        shown = [f"path={str(self.path)!r}"]
        for name, value in self._highlights().items():
            shown.append(f"{name}={value:.3f}" if isinstance(value, float) else f"{name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, repr=False)
class Evaluation(Result):
    recall: float | None  # that the thresholds were chosen for; None is the best F2 score

    @property
    def metrics(self) -> dict[str, Any]:
        """COCO's metrics, with `per_class` and `paper`."""
        if "metrics" not in self.result:
            raise OpenwaterError(f"The split has no labels to score. {self.path} holds a submission.")
        return dict(self.result["metrics"])

    @property
    def robustness(self) -> dict[str, Any]:
        """With `corruptions=`: the mean `AP` under them, its `ratio` to the clean AP, and the `kinds`."""
        return dict(self.result.get("robustness", {}))

    @property
    def thresholds(self) -> dict[str, dict[str, float]]:
        """Each class's threshold, with its recall, precision and false alarms per frame."""
        return dict(self.result.get("thresholds", {}))

    def _highlights(self) -> dict[str, Any]:
        if "submission" in self.result:
            return {"submission": self.result["submission"]}
        return {name: self.metrics[name] for name in ("AP", "AP50")}


@dataclass(frozen=True, repr=False)
class Predictions(Result):
    file: Path  # predictions.json, or predictions.jsonl for a live source

    @property
    def pictures(self) -> int:
        """How many images and frames were searched."""
        return int(self.result["pictures"])

    @property
    def detections(self) -> dict[str, int]:
        """How many of each class were found."""
        return dict(self.result["detections"])

    def _highlights(self) -> dict[str, Any]:
        return {"pictures": self.pictures, "detections": self.detections}


@dataclass(frozen=True)
class Sightings:
    path: Path  # the folder that was written
    page: Path  # review.html
    flight: "Flight"  # as in sightings.json: the sightings by rank, and what was not searched

    def __repr__(self) -> str:
        return f"Sightings(path={str(self.path)!r}, sightings={len(self.flight.sightings)})"


class Profile(Result):
    @property
    def params(self) -> int:
        return int(self.result["profile"]["params"])

    @property
    def params_fused(self) -> int:
        return int(self.result["profile"]["params_fused"])

    @property
    def gflops(self) -> float:
        return float(self.result["profile"]["gflops"])

    @property
    def fps(self) -> float | None:
        """At batch 1, or None with `speed=false`."""
        fps: float | None = self.result["profile"]["fps"]
        return fps

    @property
    def parts(self) -> dict[str, dict[str, Any]]:
        """The same figures for the backbone, the pooling block, the neck and the head."""
        return dict(self.result["profile"]["parts"])

    @property
    def layers(self) -> list[dict[str, Any]]:
        """With `layers=`, the `name`, `type`, `output` shapes and `params` of each, as they run."""
        return list(self.result["profile"].get("layers", []))

    def _highlights(self) -> dict[str, Any]:
        return {"params": self.params, "gflops": self.gflops, "fps": self.fps}


class Export(Result):
    """Its `path` is the model's file, for `openwater.load`."""

    @property
    def verification(self) -> dict[str, Any]:
        """The largest differences from the original."""
        return dict(self.result["verification"])

    def _highlights(self) -> dict[str, Any]:
        return {key: self.result["export"][key] for key in ("format", "precision")}


@dataclass(frozen=True, repr=False)
class Inspection(Result):
    page: Path  # report.html
    summary: str  # the counts of each split and class, as a table in plain text

    @property
    def notes(self) -> list[str]:
        """What could mislead a run."""
        return list(self.result["notes"])

    @property
    def problems(self) -> list[str]:
        """The images that would stop a run."""
        return list(self.result["problems"])

    def _highlights(self) -> dict[str, Any]:
        return {"classes": self.result["classes"], "notes": len(self.notes), "problems": len(self.problems)}


class Negatives(Result):
    """Its `path` is the folder for `data.background`."""

    @property
    def sightings(self) -> list[int]:
        """The numbers of the rejected sightings that were written."""
        return [negative["number"] for negative in self.result["negatives"]]

    @property
    def left_out(self) -> dict[int, str]:
        """Why each other rejected sighting was not."""
        return {one["number"]: one["reason"] for one in self.result["left_out"]}

    def _highlights(self) -> dict[str, Any]:
        return {"sightings": len(self.sightings), "left_out": len(self.left_out)}


@dataclass(frozen=True)
class Conversion:
    path: Path  # the copy
    images: dict[str, int]  # in each split
    objects: dict[str, int]  # in each split


@dataclass(frozen=True)
class Report:
    path: Path  # the folder of the page, the tables and the figures
    page: Path  # report.html


class CacheItem(NamedTuple):
    description: str
    size: int  # bytes
    last_used: float | None  # a timestamp, for decoded frames


@dataclass(frozen=True)
class CacheContents:
    path: Path  # the cache's folder
    items: list[CacheItem]
    cleared: bool  # whether these have now been removed

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(item.size for item in self.items)
