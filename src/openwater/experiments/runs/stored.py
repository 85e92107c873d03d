"""Finding the runs, evaluations and sweeps under a folder. Imports neither torch nor Lightning."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from openwater.data.corruption_kinds import VERSION
from openwater.errors import OpenwaterError
from openwater.files import parse_yaml
from openwater.outputs import RECORD, RESULT, read_record, read_result
from openwater.training.history import history_file

log = logging.getLogger(__name__)

OF_A_SPLIT = ("data", "metrics", "robustness")  # the entries of a result that hold only for its own split


@dataclass(frozen=True)
class StoredSettings:
    """What a run's config.yaml says of how it was trained. Config groups stay mappings."""

    seed: int
    epochs: int
    batch_size: int
    image_size: int
    working_size: int | None = None
    weights: str | None = None
    data: dict[str, Any] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
    backbone: dict[str, Any] = field(default_factory=dict)
    pooling: dict[str, Any] = field(default_factory=dict)
    neck: dict[str, Any] = field(default_factory=dict)
    head: dict[str, Any] = field(default_factory=dict)
    augmentation: dict[str, Any] = field(default_factory=dict)
    crops: dict[str, Any] = field(default_factory=dict)
    views: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    trainer: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "StoredSettings":
        names = {item.name for item in fields(cls)}
        return cls(**{key: value for key, value in config.items() if key in names and value is not None})

    @property
    def has_pretrained_backbone(self) -> bool:
        return bool(self.backbone.get("pretrained"))

    @property
    def resolution(self) -> dict[str, Any]:
        """The settings for crops and views, as far as they are in use."""
        used: dict[str, Any] = {}
        if self.working_size:
            used["working_size"] = self.working_size
            used |= {key: value for key, value in self.crops.items() if key != "_target_"}
        if self.views.get("tile"):
            used |= {key: self.views[key] for key in ("tile", "overlap", "whole_frame")}
        if self.views.get("flip"):
            used["flip"] = True
        if self.views.get("scales", [1]) != [1]:
            used["averaged_scales"] = self.views["scales"]
        return used


@dataclass(frozen=True, eq=False)
class Run:
    """A training run in any state, or a result of `evaluate`, which has no settings and no history.

    A run's best weights, scored on another split into the run's subfolder of that name, are both at once.
    """

    path: Path
    result: dict[str, Any]
    trained_in: Path | None = None  # the run's folder, if this is such a subfolder

    def __repr__(self) -> str:
        ap = self.metrics.get("AP")
        outcome = self.status if ap is None else f"{self.status}, AP {ap:.3f}"
        return f"<Run {self.name}: {outcome}, in {self.path}>"

    @property
    def metrics(self) -> dict[str, Any]:
        """As in result.json, and empty unless the run finished."""
        return self.result.get("metrics") or {}

    @property
    def robustness(self) -> dict[str, Any]:
        """As in result.json, and empty unless it was scored with `corruptions=`."""
        return self.result.get("robustness") or {}

    @property
    def status(self) -> str:
        """finished, unfinished, failed or unreadable."""
        return str(self.result.get("status", "finished"))

    @property
    def name(self) -> str:
        return str(self.result.get("name") or self.path.name)

    @property
    def row_name(self) -> str:
        """Its name, without what tells it from the other seeds."""
        return re.sub(r"-seed\d+$", "", self.name) if "settings_id" in self.result else self.name

    def get(self, *keys: str) -> Any:
        """A nested entry of the result, or None."""
        value: Any = self.result
        for key in keys:
            value = (value or {}).get(key)
        return value

    @cached_property
    def settings(self) -> StoredSettings | None:
        path = (self.trained_in or self.path) / "config.yaml"
        if not path.exists():
            return None
        try:
            return StoredSettings.from_config(dict(parse_yaml(path.read_bytes())))
        except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
            raise OpenwaterError(f"Cannot read {path}: {' '.join(str(error).split())}") from error

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row for each finished epoch, as in history.csv."""
        path = history_file(self.trained_in or self.path)
        try:
            return pd.read_csv(path, index_col="epoch", dtype=float) if path.exists() else pd.DataFrame()
        except (OSError, ValueError) as error:
            raise OpenwaterError(f"Cannot read {path}: {error}") from error


@dataclass
class FoundRuns:
    folder: Path
    runs: list[Run] = field(default_factory=list)
    manifests: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def scored_kinds(result: dict[str, Any]) -> dict[str, Any]:
    """The scores under each kind of corruption, unless today's corruptions give other pixels."""
    robustness = result.get("robustness") or {}
    return dict(robustness["kinds"]) if robustness.get("version") == VERSION else {}


def on_split(identity: str, split: str) -> str:
    """An id or a settings id, for the scores on `split`."""
    return identity if split == "val" else f"{identity}/{split}"


def row_keys(manifest: dict[str, Any]) -> list[str | None]:
    """The settings id of the results that each row shows."""
    split = manifest.get("split", "val")
    return [row["settings_id"] and on_split(row["settings_id"], split) for row in manifest["rows"]]


def find_runs(folder: Path) -> FoundRuns:
    if not folder.is_dir():
        raise OpenwaterError(f"There is no folder {folder}. Name the output folder of a run or a sweep.")
    found_runs = FoundRuns(folder.resolve())
    originals: dict[str, Run] = {}
    for place in _folders(found_runs.folder):
        if run := _read_run(place):
            run = _with_its_training(run)
            # A copy would count as another seed, and shrink the noise.
            is_trained = run.status == "finished" and "settings_id" in run.result
            if is_trained and (original := originals.setdefault(run.result["id"], run)) is not run:
                found_runs.notes.append(f"{place} is the same run as {original.path}, and is counted once.")
            else:
                found_runs.runs.append(run)
        if place.name != "sweeps":
            continue
        for path in sorted(place.glob("*.json")):
            try:
                manifest = read_record(path)
                if _is_new_manifest(manifest, found_runs.manifests):
                    found_runs.manifests.append(manifest)
            except OpenwaterError as error:
                found_runs.notes.append(str(error))
    if not found_runs.runs:
        raise OpenwaterError(f"There is no run in {folder}, and no result of `openwater evaluate`.")
    return found_runs


def _is_new_manifest(record: dict[str, Any], known: list[dict[str, Any]]) -> bool:
    """A sweep is the same if it shows the same runs under the same labels, whichever release stored it."""

    def shown(manifest: dict[str, Any]) -> list[Any]:
        labels = [row["label"] for row in manifest["rows"]]
        return [*map(manifest.get, ("name", "title", "baseline", "search")), labels, row_keys(manifest)]

    return {"name", "rows", "baseline"} <= set(record) and shown(record) not in map(shown, known)


def _folders(top: Path) -> Iterator[Path]:
    """Links are followed, since that is how runs from several places are gathered."""
    seen = set()
    for place, children, _ in os.walk(top, followlinks=True):
        if (real := Path(place).resolve()) in seen:
            children.clear()
        else:
            seen.add(real)
            children[:] = sorted(name for name in children if not name.startswith("."))
            yield Path(place)


def _read_run(folder: Path) -> Run | None:
    try:
        if (folder / RESULT).exists():
            run = Run(folder, read_result(folder))
            is_scored = "metrics" in run.result and isinstance(run.get("data"), dict) and "name" in run.result
            return run if is_scored or run.status == "failed" else None
        if (folder / RECORD).exists():
            return Run(folder, {"status": "unfinished", "id": read_record(folder / RECORD).get("id")})
    except OpenwaterError as error:
        return Run(folder, {"status": "unreadable", "error": str(error)})
    return None


def _with_its_training(scored: Run) -> Run:
    split, home = scored.path.name, scored.path.parent
    source = Path(scored.get("source") or "")
    # By name, since the folder may have moved.
    is_of_best_weights = source.name == "model.safetensors" and source.parent.name == home.resolve().name
    if not is_of_best_weights or split == "val" or scored.get("data", "split") != split:
        return scored
    trained = _read_run(home)
    if not trained or "settings_id" not in trained.result:
        return scored
    own = {key: on_split(trained.result[key], split) for key in ("id", "settings_id")}
    own |= {key: scored.get(key) for key in OF_A_SPLIT}
    return Run(scored.path, trained.result | own, home)


def read_runs(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """A line for each run and each result of `evaluate` under `folder`, finished or not.

    docs/report.md lists the columns.
    """
    found_runs = find_runs(Path(folder).expanduser())
    for note in found_runs.notes:
        log.warning(note)
    return pd.DataFrame([_line(run, found_runs.manifests) for run in found_runs.runs])


def _line(run: Run, manifests: list[dict[str, Any]]) -> dict[str, Any]:
    def entries(prefix: str, *keys: str) -> dict[str, Any]:
        found = (run.get(*keys) or {}).items()
        return {prefix + key: value for key, value in found if not isinstance(value, dict | list)}

    settings_id = run.get("settings_id")
    sweeps = {
        manifest["name"]: row["label"]
        for manifest in manifests
        for row, key in zip(manifest["rows"], row_keys(manifest), strict=True)
        if settings_id and key == settings_id
    }
    line = {"name": run.name, "row": run.row_name, "status": run.status, "sweeps": sweeps}
    line |= {key: run.get(key) for key in ("seed", "id", "settings_id", "folds_id")} | entries("", "choices")
    line |= entries("data_", "data") | entries("", "metrics") | entries("paper_", "metrics", "paper")
    line |= entries("", "profile") | {"best_epoch": run.get("best_epoch")}
    for name in run.get("metrics", "by_size") or {}:
        line |= {f"{key}_{name}": value for key, value in run.get("metrics", "by_size", name).items()}
    for name in run.get("metrics", "per_class") or {}:
        line |= entries(f"{name}/", "metrics", "per_class", name)
    if run.robustness:
        line |= {"AP_corrupted": run.robustness["AP"], "robustness_ratio": run.robustness["ratio"]}
        line |= {f"AP_{kind}": scores["AP"] for kind, scores in run.robustness["kinds"].items()}
    return line | {"error": run.get("error"), "path": run.path}
