"""Scoring a model under simulated corruptions, into the result that has its clean scores."""

import logging
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from openwater.data.classes import ClassMap
from openwater.data.corruption_kinds import KINDS, STRENGTHS, VERSION, rehearsed_kinds
from openwater.data.corruptions import Corruption
from openwater.data.index import Split
from openwater.evaluation.coco import coco_metrics
from openwater.evaluation.predictions import from_records, to_records
from openwater.experiments.runs.stored import scored_kinds
from openwater.experiments.scored_data import find_run
from openwater.inference.runtimes import Runtime
from openwater.inference.scoring import detect
from openwater.outputs import RESULT, read_result, write_result

log = logging.getLogger(__name__)

KEPT_METRICS = ("AP", "AP50", "AP75", "APs")


def missing_kinds(result: dict[str, Any], kinds: Sequence[str]) -> list[str]:
    return [kind for kind in kinds if kind not in scored_kinds(result)]


def earlier_robustness(folder: Path, result: dict[str, Any]) -> dict[str, Any]:
    """What a repeated evaluation keeps of the result that it replaces, unless the clean AP has changed."""
    robustness = read_result(folder).get("robustness") if (folder / RESULT).exists() else None
    holds = robustness and robustness["clean_AP"] == result["metrics"]["AP"]
    return {"robustness": robustness} if holds else {}


def score_corruptions(
    folder: Path,
    kinds: Sequence[str],
    weights: Path,
    runtime: Runtime,
    split: Split,
    matched: ClassMap | None = None,
) -> None:
    """Adds the kinds that the result in `folder` lacks. Each is stored as it ends, so a repeat resumes."""
    result, trained_on = read_result(folder), _trained_on(weights)
    scored, clean = scored_kinds(result), result["metrics"]
    for kind in missing_kinds(result, kinds):
        passes = {
            name: _score(runtime, split, clean["detection_cap"], matched, Corruption(kind, strength))
            for strength, name in enumerate(STRENGTHS)
        }
        scored[kind] = {"AP": statistics.fmean(one["AP"] for one in passes.values()), **passes}
        mean = statistics.fmean(one["AP"] for one in scored.values())
        result["robustness"] = {
            "version": VERSION,
            "AP": mean,
            "clean_AP": clean["AP"],
            "ratio": mean / clean["AP"] if clean["AP"] else None,
            "trained_on": trained_on,
            "kinds": {name: scored[name] for name in KINDS if name in scored},
        }
        write_result(folder, result)
        log.info(f"{result['name']}, simulated {kind}: AP {scored[kind]['AP']:.3f}, clean {clean['AP']:.3f}")


def _score(
    runtime: Runtime, split: Split, cap: int, matched: ClassMap | None, corruption: Corruption
) -> dict[str, Any]:
    found = detect(runtime, split, cap, matched, corruption)
    metrics = coco_metrics(split, from_records(to_records(split, found), split), cap)  # rounded as clean ones
    per_class = {
        name: {key: own[key] for key in ("AP", "AP50")} for name, own in metrics["per_class"].items()
    }
    return {key: metrics[key] for key in KEPT_METRICS} | {"per_class": per_class}


def _trained_on(weights: Path) -> list[str] | None:
    """The kinds that its run rehearsed, or a run that it was fine-tuned from. None if no run is found."""
    augmentations: dict[Path, dict[str, Any]] = {}
    run = find_run(weights)
    while run and run.settings and run.path not in augmentations:
        augmentations[run.path] = run.settings.augmentation
        run = find_run(Path(run.settings.weights)) if run.settings.weights else None
    return rehearsed_kinds({"all": list(augmentations.values())}) if augmentations else None
