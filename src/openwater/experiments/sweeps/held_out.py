"""Scoring finished runs on the split that their table asks for, which training never sees."""

from typing import Any

from openwater.api.evaluate import evaluate
from openwater.building import named_modules
from openwater.config.composing import Configs, resolve_config
from openwater.data.indexing.image_checks import check_images
from openwater.errors import OpenwaterError
from openwater.experiments.runs.folder import RunFolder, lock_for
from openwater.experiments.runs.job import Job
from openwater.outputs import RESULT, read_result


def check_split(job: Job, name: str) -> None:
    split = job.dataset.split(name)
    if not split.labelled or not split.class_counts().any():
        raise OpenwaterError(f"The table is scored on {name}, but that split has no labelled object.")
    check_images(split)


def result_on(job: Job, split: str) -> dict[str, Any]:
    """A finished run's result, with its best weights' scores on `split`. They are kept in a subfolder."""
    run = RunFolder.of(job)
    if split == "val":
        return run.result
    folder = run.path / split
    with lock_for(job):
        if not (folder / RESULT).exists():
            settings = resolve_config(Configs().compose("evaluate", [f"split={split}", "speed=false"])[0])
            settings |= {"weights": str(run.path), "data": job.settings["data"], "output": str(folder)}
            settings["trust"] = sorted(named_modules(job.card.architecture))
            settings["device"] = job.device_here
            evaluate(settings)
    scored = read_result(folder)
    if scored["data"]["fingerprint"] != job.dataset.split(split).fingerprint():
        raise OpenwaterError(f"{folder} holds scores on other labels than today's. Delete it to score again.")
    return run.result | {key: scored[key] for key in ("data", "metrics")}
