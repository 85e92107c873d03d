"""A request from start to end: plan it, check it, train what remains, and show the tables."""

import logging
import re
import shlex
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from openwater.building import named_modules
from openwater.config.commands import EvaluateSettings
from openwater.config.fields import parse_settings
from openwater.config.invocation import read_invocation
from openwater.data.corruption_kinds import chosen_kinds
from openwater.data.indexing.image_checks import check_images
from openwater.errors import OpenwaterError
from openwater.evaluation.profiling import measure_speed
from openwater.experiments.evaluation import write_evaluation
from openwater.experiments.robustness import missing_kinds, score_corruptions
from openwater.experiments.runs.folder import RunFolder, lock_for
from openwater.experiments.runs.identity import digest
from openwater.experiments.runs.job import Job, JobMaker
from openwater.experiments.runs.result import has_size_bins, rescore_if_outdated
from openwater.experiments.runs.stored import OF_A_SPLIT, Run
from openwater.experiments.runs.tracking import apart_from_agent, is_under_agent, wandb_run
from openwater.experiments.sweeps import preflight
from openwater.experiments.sweeps.expansion import ExpandedTable, Request
from openwater.experiments.sweeps.launch import launch
from openwater.experiments.sweeps.protocol import manifest_protocols
from openwater.experiments.sweeps.summary import HEADINGS, print_robustness, print_summary, summary_row
from openwater.experiments.sweeps.tables import Table
from openwater.files import slug, write_json
from openwater.hardware import choose_device, device_name, has_device_to_itself, occupying
from openwater.inference.loading import open_model
from openwater.inference.weights import load_weights
from openwater.outputs import FORMAT, RESULT, read_result, write_result

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlannedTable:
    table: Table
    jobs: dict[str, list[Job]]  # row label → one for each seed


class Sweep:
    """The jobs of a request, each of them once. A single run is a sweep of one."""

    def __init__(self, request: Request) -> None:
        make_job = JobMaker(request.name, runs_elsewhere=request.hydra.uses_slurm)
        self.request, self.tables = request, [_plan(expanded, make_job) for expanded in request.tables]
        unique: dict[tuple[Path, str], Job] = {}
        for job in (job for planned in self.tables for row in planned.jobs.values() for job in row):
            unique.setdefault((job.output, job.id), job)
        self.jobs = list(unique.values())
        self.settings, self.output = self.jobs[0].settings, self.jobs[0].output
        self.has_trained = False

    @property
    def unfinished(self) -> list[Job]:
        return [job for job in self.jobs if not RunFolder.of(job).is_finished]

    def check(self) -> None:
        """Before anything is trained. It also says what is done and what remains."""
        preflight.try_jobs(self.unfinished)
        preflight.settle_changed_code(self.jobs, self.settings.changed_code)
        log.info(
            f"{len(self.jobs) - len(self.unfinished)} of {len(self.jobs)} runs finished, in {self.output}"
        )
        for job in self.jobs:
            log.info(f"  {RunFolder.of(job).path.name}: {preflight.describe_state(job)}")

    def estimate(self) -> None:
        log.info(preflight.estimate(self.unfinished) if self.unfinished else "Nothing remains to be trained.")

    def train(self) -> None:
        if len(self.jobs) > 1 or any(planned.table.split != "val" for planned in self.tables):
            for planned in self.tables:
                _write_manifest(planned, self.output)
        remaining = self.unfinished
        self.has_trained = bool(remaining)
        with apart_from_agent() if len(self.jobs) > 1 else nullcontext():
            launch(remaining, self.request)
        for job in self.jobs:
            time_if_untimed(job)
            _update_scores(job)

    def score_held_out_splits(self) -> None:
        """A table may ask for a split that training never sees. Its scores go in a subfolder of each run."""
        for planned in self.tables:
            for job in (job for row in planned.jobs.values() for job in row):
                if planned.table.split != "val" and RunFolder.of(job).is_finished:
                    _score_once(job, planned.table.split)

    def score_corruptions(self) -> None:
        """On the split of each table, for the runs that lack them, whenever those were trained."""
        for planned in self.tables:
            for job in (job for row in planned.jobs.values() for job in row):
                score_missing_corruptions(job, planned.table.split)

    def summarise(self) -> None:
        """Prints each table and logs it to W&B. Raises if a run did not finish."""
        logger, name = self.settings.logger, self.request.name
        # Under `wandb agent` this run is the trial, unless that was a single job which has just been trained.
        is_trial = is_under_agent() and (len(self.jobs) > 1 or not self.has_trained)
        if not is_trial and (len(self.jobs) == 1 or not self.has_trained):
            logger = replace(logger, mode="disabled")
        description = {"name": f"{name} (table)", "group": name, "job_type": "table"}
        with wandb_run(logger, self.output / "sweeps", **description) as tracker:
            for planned in self.tables:
                title, results = planned.table.title or planned.table.name, _results(planned)
                rows = [summary_row(label, own) for label, own in results.items()]
                print_summary(title, rows)
                print_robustness(results, chosen_kinds(self.settings.corruptions))
                tracker.log_table(re.sub(r"\W+", "_", title)[:80], HEADINGS, rows)
            if is_trial and not self.unfinished and len({job.settings_id for job in self.jobs}) == 1:
                tracker.log_means([RunFolder.of(job).result["metrics"] for job in self.jobs])
        if failed := [RunFolder.of(job) for job in self.unfinished]:
            reasons = "".join(
                f"\n  {one.path.name}: {one.result.get('error', 'see above')}" for one in failed
            )
            raise OpenwaterError(f"{len(failed)} of {len(self.jobs)} runs did not finish:{reasons}")
        where = RunFolder.of(self.jobs[0]).path if len(self.jobs) == 1 else self.output
        command = f"openwater report {shlex.quote(f'runs={where}')}"
        log.info(f"Results are in {where}\nFor the full report: {command}")

    def runs(self) -> list[Run]:
        return list(map(run_of, self.jobs))


def run_of(job: Job) -> Run:
    folder = RunFolder.of(job)
    return Run(folder.path, {"id": job.id, "name": job.name} | folder.result)


def _plan(expanded: ExpandedTable, make_job: JobMaker) -> PlannedTable:
    table = expanded.table
    jobs = {label: [make_job(config) for config in configs] for label, configs in expanded.configs.items()}
    if table.split != "val":
        for dataset in {id(row[0].dataset): row[0].dataset for row in jobs.values()}.values():
            split = dataset.split(table.split)
            if not split.labelled or not split.class_counts().any():
                raise OpenwaterError(
                    f"The table is scored on {table.split}, but that split has no labelled object."
                )
            check_images(split)
    if table.title:  # a sweep file's rows claim to differ
        labels: dict[str, str] = {}
        for label, row in jobs.items():
            if (twin := labels.setdefault(row[0].id, label)) != label:
                raise OpenwaterError(
                    f"With these settings the rows {twin} and {label} of {table.name} "
                    "are the same run. Leave out the setting in which they should differ."
                )
    return PlannedTable(table, jobs)


def _write_manifest(planned: PlannedTable, output: Path) -> None:
    """Tells the report which runs make which rows. A row takes every seed of its settings."""
    manifest = asdict(planned.table)
    for row in manifest["rows"]:
        jobs = planned.jobs.get(row["label"])
        row["settings_id"] = jobs[0].settings_id if jobs else None
    manifest["protocols"] = manifest_protocols(planned.table)
    name = slug(planned.table.name)
    identity = digest([row["settings_id"] for row in manifest["rows"]])
    write_json(output / "sweeps" / f"{name}-{identity}.json", {"format": FORMAT} | manifest)


def time_if_untimed(job: Job) -> None:
    """A run that shared its device has no FPS yet."""
    folder = RunFolder.of(job)
    result = folder.result
    if not folder.is_finished or result["profile"]["fps"]:
        return
    device = choose_device(job.device_here)
    is_same_kind = device_name(device).partition(" (")[0] == result["training"]["device"].partition(" (")[0]
    if is_same_kind and has_device_to_itself(device):
        with lock_for(job), occupying(device):
            detector, card = load_weights(folder.path, named_modules(job.card.architecture))
            result["profile"] |= measure_speed(detector, card.image_size, device)
            write_result(folder.path, result)


def _update_scores(job: Job) -> None:
    folder = RunFolder.of(job)
    if folder.is_finished and not has_size_bins(folder.result, job.settings.size_bins):
        with lock_for(job):
            rescore_if_outdated(folder.path, job.dataset.split("val"), job.settings.size_bins)


def score_missing_corruptions(job: Job, split: str = "val") -> None:
    run, kinds = RunFolder.of(job), chosen_kinds(job.settings.corruptions)
    if not (kinds and run.is_finished and missing_kinds(_result_on(job, split), kinds)):
        return
    with lock_for(job), occupying(choose_device(job.device_here)):
        runtime = open_model(run.path, trust=named_modules(job.card.architecture), device=job.device_here)
        folder = run.path if split == "val" else run.path / split
        score_corruptions(folder, kinds, run.path, runtime, job.dataset.split(split))


def _score_once(job: Job, split: str) -> None:
    folder = RunFolder.of(job).path
    defaults = read_invocation(
        "evaluate", [f"split={split}", "speed=false", f"device={job.device_here}"]
    ).config()
    own: dict[str, Any] = {"weights": str(folder), "data": job.settings.data, "output": str(folder / split)}
    own["size_bins"] = job.settings.size_bins
    own["trust"] = sorted(named_modules(job.card.architecture))
    with lock_for(job):
        if not (folder / split / RESULT).exists():
            write_evaluation(parse_settings(EvaluateSettings, defaults | own))
        rescore_if_outdated(folder / split, job.dataset.split(split), job.settings.size_bins)


def _results(planned: PlannedTable) -> dict[str, list[dict[str, Any]]]:
    """Those of each row's finished runs."""
    results = {}
    for row in planned.table.rows:
        finished = [job for job in planned.jobs.get(row.label, []) if RunFolder.of(job).is_finished]
        label = f"{row.label} (not built)" if row.not_built else row.label
        results[label] = [_result_on(job, planned.table.split) for job in finished]
    return results


def _result_on(job: Job, split: str) -> dict[str, Any]:
    """A finished run's result, with its best weights' scores on `split`."""
    run = RunFolder.of(job)
    if split == "val":
        return run.result
    scored = read_result(run.path / split)
    if scored["data"]["fingerprint"] != job.dataset.split(split).fingerprint():
        raise OpenwaterError(
            f"{run.path / split} holds scores on other labels than today's. Delete it to score again."
        )
    return run.result | {key: scored.get(key) for key in OF_A_SPLIT}
