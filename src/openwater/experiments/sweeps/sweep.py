"""A request from start to end: plan it, check it, train what remains, and show the tables."""

import logging
import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from openwater.building import named_modules
from openwater.errors import OpenwaterError
from openwater.evaluation.profiling import measure_speed
from openwater.experiments.runs.folder import RunFolder, lock_for
from openwater.experiments.runs.identity import digest
from openwater.experiments.runs.job import Job, JobMaker
from openwater.experiments.runs.result import write_result
from openwater.experiments.runs.tracking import wandb_run
from openwater.experiments.sweeps import preflight
from openwater.experiments.sweeps.expansion import ExpandedTable, Request
from openwater.experiments.sweeps.held_out import check_split, result_on
from openwater.experiments.sweeps.launch import run_locally, run_through_hydra
from openwater.experiments.sweeps.summary import HEADINGS, print_summary, summary_row
from openwater.experiments.sweeps.tables import Table
from openwater.files import slug, write_json
from openwater.hardware import choose_device, device_name, has_device_to_itself, occupying
from openwater.inference.weights import load_weights
from openwater.outputs import FORMAT

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlannedTable:
    table: Table
    jobs: dict[str, list[Job]]  # row label → one for each seed


def run_sweep(request: Request) -> None:
    make_job = JobMaker(
        request.name, runs_elsewhere=any("slurm" in item for item in request.launcher_overrides)
    )
    tables = [_plan(expanded, make_job) for expanded in request.tables]
    unique: dict[tuple[Path, str], Job] = {}
    for job in (job for planned in tables for row in planned.jobs.values() for job in row):
        unique.setdefault((job.output, job.id), job)
    jobs = list(unique.values())
    if not jobs:
        raise OpenwaterError(f"No row of {request.name} is built, so there is nothing to train.")
    first = jobs[0]

    preflight.try_jobs(_unfinished(jobs))
    preflight.settle_changed_code(jobs, first.settings["changed_code"])
    remaining = _unfinished(jobs)
    log.info(f"{len(jobs) - len(remaining)} of {len(jobs)} runs finished, in {first.output}")
    for job in jobs:
        log.info(f"  {RunFolder.of(job).path.name}: {preflight.describe_state(job)}")
    if first.settings["dry_run"]:
        log.info(preflight.estimate(remaining) if remaining else "Nothing remains to be trained.")
        return

    if len(jobs) > 1 or any(planned.table.split != "val" for planned in tables):
        for planned in tables:
            _write_manifest(planned, first.output)
    _train(remaining, request)
    _time_the_untimed(jobs)
    _show(tables, request.name, first, track=len(jobs) > 1 and bool(remaining))
    if failed := _unfinished(jobs):
        reasons = (
            f"\n  {RunFolder.of(job).path.name}: {RunFolder.of(job).result.get('error', 'see above')}"
            for job in failed
        )
        raise OpenwaterError(f"{len(failed)} of {len(jobs)} runs did not finish:{''.join(reasons)}")
    where = RunFolder.of(first).path if len(jobs) == 1 else first.output
    log.info(f"Results are in {where}\nFor the full report: openwater report {shlex.quote(f'runs={where}')}")


def _unfinished(jobs: Sequence[Job]) -> list[Job]:
    return [job for job in jobs if not RunFolder.of(job).is_finished]


def _plan(expanded: ExpandedTable, make_job: JobMaker) -> PlannedTable:
    jobs = {label: [make_job(config) for config in configs] for label, configs in expanded.configs.items()}
    if expanded.table.split != "val":
        for job in {id(row[0].dataset): row[0] for row in jobs.values()}.values():
            check_split(job, expanded.table.split)
    if expanded.table.title:  # a sweep file's rows claim to differ
        labels: dict[str, str] = {}
        for label, row in jobs.items():
            if (twin := labels.setdefault(row[0].id, label)) != label:
                raise OpenwaterError(
                    f"With these settings the rows {twin} and {label} of {expanded.table.name} "
                    "are the same run. Leave out the setting in which they should differ."
                )
    return PlannedTable(expanded.table, jobs)


def _write_manifest(planned: PlannedTable, output: Path) -> None:
    """Tells the report which runs make which rows. A row takes every seed of its settings."""
    manifest = asdict(planned.table)
    for row in manifest["rows"]:
        row["settings_id"] = (
            planned.jobs[row["label"]][0].settings_id if row["label"] in planned.jobs else None
        )
    name = slug(planned.table.name)
    identity = digest([row["settings_id"] for row in manifest["rows"]])
    write_json(output / "sweeps" / f"{name}-{identity}.json", {"format": FORMAT} | manifest)


def _train(jobs: Sequence[Job], request: Request) -> None:
    if jobs and request.launcher_overrides:
        run_through_hydra(jobs, request.configs, request.launcher_overrides)
    else:
        run_locally([replace(job, jobs_on_device=_jobs_on_device(job, len(jobs))) for job in jobs])


def _jobs_on_device(job: Job, jobs: int) -> int:
    """Simultaneous jobs take the GPUs in turn, unless they name their own."""
    at_once, devices = min(job.settings["jobs"], jobs), job.settings["trainer"]["devices"]
    if isinstance(devices, list):
        return at_once
    return math.ceil(at_once * devices / max(torch.cuda.device_count(), 1))


def _time_the_untimed(jobs: Sequence[Job]) -> None:
    """Runs that shared their device have no FPS yet."""
    for job in jobs:
        folder = RunFolder.of(job)
        result = folder.result
        if not folder.is_finished or result["profile"]["fps"]:
            continue
        device = choose_device(job.device_here)
        is_same_kind = (
            device_name(device).partition(" (")[0] == result["training"]["device"].partition(" (")[0]
        )
        if is_same_kind and has_device_to_itself(device):
            with lock_for(job), occupying(device):
                detector, card = load_weights(folder.path, named_modules(job.card.architecture))
                result["profile"] |= measure_speed(detector, card.image_size, device)
                write_result(folder.path, result)


def _show(tables: Sequence[PlannedTable], name: str, first: Job, track: bool) -> None:
    logger = first.settings["logger"] if track else {"mode": "disabled"}
    with wandb_run(
        logger, first.output / "sweeps", name=f"{name} (table)", group=name, job_type="table"
    ) as tracker:
        for planned in tables:
            rows = []
            for row in planned.table.rows:
                finished = [job for job in planned.jobs.get(row.label, []) if RunFolder.of(job).is_finished]
                results = [result_on(job, planned.table.split) for job in finished]
                rows.append(summary_row(row.label + " (not built)" * bool(row.not_built), results))
            title = planned.table.title or planned.table.name
            print_summary(title, rows)
            tracker.log_table(re.sub(r"\W+", "_", title)[:80], HEADINGS, rows)
