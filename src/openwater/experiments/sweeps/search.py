"""A search with Optuna. Each trial is an ordinary run, and the search's manifest is all that resuming needs.

Optuna keeps nothing: it is told the earlier trials anew each time, with a seed for that step. So a search
that was stopped goes on to the trials that it would have had.
"""

import logging
import shlex
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from openwater.building import locate
from openwater.config.composing import parse
from openwater.console import console, print_table
from openwater.errors import OpenwaterError, suggest
from openwater.experiments.report.measures import ACCURACY, Measure, of_class
from openwater.experiments.runs.folder import RunFolder, lock_for
from openwater.experiments.runs.identity import digest, settings_identity
from openwater.experiments.runs.job import Job, JobMaker
from openwater.experiments.runs.stored import Run
from openwater.experiments.runs.tracking import apart_from_agent
from openwater.experiments.sweeps import preflight
from openwater.experiments.sweeps.expansion import Request
from openwater.experiments.sweeps.launch import launch
from openwater.experiments.sweeps.search_space import Interval, Listed, Point
from openwater.experiments.sweeps.summary import format_value
from openwater.experiments.sweeps.sweep import run_of, score_missing_corruptions, time_if_untimed
from openwater.experiments.sweeps.tables import Row, Table
from openwater.extras import require
from openwater.files import slug, write_json
from openwater.outputs import FORMAT, read_record

log = logging.getLogger(__name__)

CLASS_METRICS = ("AP", "AP50", "P", "R")


@dataclass
class Trial:
    number: int
    point: Point
    status: str = "unfinished"  # or finished or failed
    score: float | None = None  # the mean over its seeds
    error: str | None = None
    jobs: list[Job] = field(default_factory=list)  # one for each seed


class Search:
    def __init__(self, request: Request) -> None:
        assert request.search
        self.optuna = require("optuna")
        self.request, self.space, self.settings = request, request.search, request.search.settings
        self.make_job = JobMaker(request.name, runs_elsewhere=request.hydra.uses_slurm)
        (configs,) = request.tables[0].configs.values()
        self.samples = [self.make_job(config) for config in configs]
        self.sample = self.samples[0]
        self.measure = _find_measure(self.settings.metric, self.sample.dataset.classes)
        self.manifest = self.sample.output / "sweeps" / f"{slug(request.name)}-{self._identity()}.json"
        self.trials: list[Trial] = []

    def run(self) -> list[tuple[dict[str, Any], Run | None]]:
        """Each run of each trial, with what it tried and scored. A trial that could not start has no run."""
        self._make_sampler(0)
        preflight.try_jobs(self.samples)
        if self.sample.settings.data.get("holdout") == 0:
            log.warning(
                "Tuning on val will flatter its scores. Add data.holdout=0.2 to tune on part of train."
            )
        if self.sample.settings.dry_run:
            self._estimate()
        else:
            try:
                held = FileLock(f"{lock_for(self.sample).lock_file}-{self.manifest.stem}").acquire(timeout=0)
            except Timeout as error:
                raise OpenwaterError("Another process is running this search. Wait for it to end.") from error
            with held:
                self._search()
            self._summarise()
        lines: list[tuple[dict[str, Any], Run | None]] = []
        for trial in self.trials:
            line = self._line(trial)
            lines += [(line, run_of(job)) for job in trial.jobs] if trial.jobs else [(line, None)]
        return lines

    def _identity(self) -> str:
        """All that decides which trials it has, but for their number."""
        job, settings = self.sample, self.settings
        fixed = settings_identity(job.settings, job.inputs, job.config.settings.trainer.precision)
        dimensions = {key: asdict(dimension) for key, dimension in self.space.dimensions.items()}
        seeds = sorted(sample.settings.seed for sample in self.samples)
        return digest(
            [fixed, job.pixels, seeds, dimensions, self.measure.keys, settings.direction, settings.sampler]
        )

    def _read_trials(self) -> None:
        """Only their points: the runs themselves say how each went."""
        stored = read_record(self.manifest)["search"]["trials"] if self.manifest.exists() else []
        self.trials = [Trial(trial["trial"], trial["point"]) for trial in stored]
        for trial in self.trials:
            self._plan(trial)
        jobs = [job for trial in self.trials for job in trial.jobs]
        preflight.settle_changed_code(jobs, self.sample.settings.changed_code)
        for trial in self.trials:
            self._read_outcome(trial)
        log.info(
            f"{len(self._ranked())} of {self.settings.n_trials} trials finished, in {self.sample.output}"
        )

    def _estimate(self) -> None:
        self._read_trials()
        if (remaining := self.settings.n_trials - len(self._ranked())) > 0:
            log.info(preflight.estimate(self.samples * remaining))

    def _search(self) -> None:
        self._read_trials()
        self._train([trial for trial in self.trials if trial.status != "finished"])
        at_once = self.settings.n_jobs or self.sample.settings.jobs
        while (remaining := self.settings.n_trials - len(self.trials)) > 0:
            proposed = self._propose(min(at_once, remaining))
            for trial in proposed:
                self._plan(trial)
            self.trials += proposed
            jobs = [job for trial in proposed for job in trial.jobs]
            preflight.settle_changed_code(jobs, self.sample.settings.changed_code)
            self._train(proposed)

    def _propose(self, count: int) -> list[Trial]:
        optuna, first = self.optuna, len(self.trials)
        distributions = {key: _distribution(optuna, one) for key, one in self.space.dimensions.items()}
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            study = optuna.create_study(direction=self.settings.direction, sampler=self._make_sampler(first))
            for trial in self.trials:
                # Samplers pass over a failed trial and would try its like again, but shun a pruned one.
                state = optuna.trial.TrialState["PRUNED" if trial.score is None else "COMPLETE"]
                study.add_trial(
                    optuna.trial.create_trial(
                        state=state, value=trial.score, params=trial.point, distributions=distributions
                    )
                )
            return [Trial(first + offset, study.ask(distributions).params) for offset in range(count)]
        finally:
            optuna.logging.set_verbosity(verbosity)

    def _make_sampler(self, step: int) -> Any:
        keys = dict(self.settings.sampler)
        try:
            if keys.get("seed") is not None:
                keys["seed"] = int(np.random.SeedSequence([keys["seed"], step]).generate_state(1)[0])
            return locate(keys.pop("_target_"))(**keys)
        except (KeyError, TypeError, ValueError) as error:
            raise OpenwaterError(f"Cannot make hydra.sweeper.sampler: {error}") from error

    def _plan(self, trial: Trial) -> None:
        try:
            jobs = [self.make_job(config) for config in self.space.compose(trial.point)]
            if jobs[0].dataset.split("val").fingerprint() != self.sample.dataset.split("val").fingerprint():
                raise OpenwaterError("It would be scored on other images or labels than the other trials.")
            trial.jobs = jobs
        except OpenwaterError as error:
            trial.status, trial.error = "failed", str(error)

    def _train(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            log.info(f"\nTrial {trial.number}: {' '.join(self.space.chosen(trial.point).values())}")
            try:
                preflight.try_jobs(_unfinished([trial]))
            except OpenwaterError as error:
                trial.status, trial.error, trial.jobs = "failed", str(error), []
        self._write_manifest()  # first, so that these are the trials that a resumed search finishes
        with apart_from_agent():
            launch(_unfinished(trials), self.request)
        for trial in trials:
            self._read_outcome(trial)
            if trial.status == "finished":
                log.info(f"Trial {trial.number}: {self.settings.metric} {trial.score:.4f}")
            elif trial.status == "failed":
                log.warning(f"Trial {trial.number} failed: {trial.error}")
        self._write_manifest()
        if lost := [trial for trial in trials if trial.status == "unfinished"]:
            raise OpenwaterError(
                f"The launcher did not see trial {lost[0].number} to its end. Run the same command to go on."
            )

    def _read_outcome(self, trial: Trial) -> None:
        if not trial.jobs:
            return
        runs = list(map(run_of, trial.jobs))
        if failed := [run for run in runs if run.status == "failed"]:
            trial.status, trial.error = "failed", failed[0].get("error")
        elif _unfinished([trial]):
            trial.status, trial.error = "unfinished", None
        else:
            scores = [score for run in runs if (score := self.measure.of(run)) is not None]
            if not scores:
                raise OpenwaterError(
                    f"hydra.sweeper.metric={self.settings.metric} has no value, as no such object is scored. "
                    "Choose another."
                )
            trial.status, trial.score, trial.error = "finished", statistics.fmean(scores), None

    def _ranked(self) -> list[Trial]:
        """The finished ones, from the best."""
        finished = [trial for trial in self.trials if trial.status == "finished"]
        return sorted(finished, key=lambda one: one.score or 0, reverse=self.settings.direction == "maximize")

    def _values(self, trial: Trial) -> dict[str, Any]:
        return {key: parse(override).value() for key, override in self.space.chosen(trial.point).items()}

    def _line(self, trial: Trial) -> dict[str, Any]:
        outcome = {"score": trial.score, "status": trial.status, "error": trial.error}
        return {"trial": trial.number} | self._values(trial) | outcome

    def _write_manifest(self) -> None:
        """A sweep's, with a row for each distinct trial from the best on, and the search beside them."""
        settings_ids = {trial.number: trial.jobs[0].settings_id for trial in self.trials if trial.jobs}
        labels: dict[str | None, str] = {}
        for trial in (*self._ranked(), *self.trials):
            labels.setdefault(settings_ids.get(trial.number), f"Trial {trial.number}")
        table = Table(self.request.name, [], baseline=next(iter(labels.values()), None))
        rows = [asdict(Row(label)) | {"settings_id": key} for key, label in labels.items()]
        trials = [
            {"trial": trial.number, "point": trial.point, "values": self._values(trial)}
            | {"overrides": list(self.space.chosen(trial.point).values()), "score": trial.score}
            | {"status": trial.status, "error": trial.error, "settings_id": settings_ids.get(trial.number)}
            for trial in self.trials
        ]
        scales = {key: dimension.scale for key, dimension in self.space.dimensions.items()}
        search: dict[str, Any] = {"metric": self.settings.metric, "direction": self.settings.direction}
        search |= {"scales": scales, "holdout": self.sample.settings.data.get("holdout"), "trials": trials}
        if trials:
            write_json(self.manifest, {"format": FORMAT} | asdict(table) | {"rows": rows, "search": search})

    def _summarise(self) -> None:
        if not (ranked := self._ranked()):
            raise OpenwaterError(f"All {len(self.trials)} trials failed. The first: {self.trials[0].error}")
        for job in {job.id: job for trial in ranked for job in trial.jobs}.values():
            time_if_untimed(job)
            score_missing_corruptions(job)
        columns = {key: (key, "") for key in self.space.dimensions} | {"score": (self.settings.metric, ".4f")}
        rows = {}
        for trial in (*ranked, *(trial for trial in self.trials if trial.status == "failed")):
            label = f"{trial.number} (failed)" if trial.status == "failed" else str(trial.number)
            values = {key: format_value(value) for key, value in self._values(trial).items()}
            rows[label] = values | {"score": trial.score}
        console.print(f"\n{self.request.name}")
        print_table("Trial", columns, rows)
        best, report = ranked[0], shlex.quote(f"runs={self.sample.output}")
        log.info(
            f"The best is trial {best.number}: {shlex.join(self.space.chosen(best.point).values())}\n"
            f"Its run is in {RunFolder.of(best.jobs[0]).path}\nFor the full report: openwater report {report}"
        )


def _unfinished(trials: Sequence[Trial]) -> list[Job]:
    """Trials that drew the same values share their runs."""
    jobs = {job.id: job for trial in trials for job in trial.jobs}
    return [job for job in jobs.values() if not RunFolder.of(job).is_finished]


def _distribution(optuna: Any, dimension: Interval | Listed) -> Any:
    kinds = optuna.distributions
    if isinstance(dimension, Interval):
        kind = kinds.IntDistribution if isinstance(dimension.low, int) else kinds.FloatDistribution
        return kind(dimension.low, dimension.high, log=dimension.is_logarithmic)
    if dimension.is_ordered:
        return kinds.IntDistribution(0, len(dimension.overrides) - 1)
    return kinds.CategoricalDistribution(range(len(dimension.overrides)))


def _find_measure(metric: str, classes: Sequence[str]) -> Measure:
    """By its name in the report, or as it is logged."""
    measures = ACCURACY | {f"{name}/{key}": of_class(name, key) for name in classes for key in CLASS_METRICS}
    if not (measure := measures.get(metric) or measures.get(metric.removeprefix("val/"))):
        raise OpenwaterError(f"hydra.sweeper.metric cannot be {metric}. {suggest(metric, measures)}")
    return measure
