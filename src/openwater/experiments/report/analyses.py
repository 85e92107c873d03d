"""What a report needs from a run's predictions. Reading them is its slow step, so each is read once."""

import json
import logging
import multiprocessing
import signal
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from openwater.data.index import Split
from openwater.data.indexing.preparation import COCO_CAP
from openwater.errors import OpenwaterError
from openwater.evaluation import curves
from openwater.evaluation.bootstrap import Resampling, resample_metrics
from openwater.evaluation.breakdowns import CONDITIONS, map50_by_band, precision_at_recalls
from openwater.evaluation.coco_matching import CocoMatches
from openwater.evaluation.false_alarms import RATES, recall_at_rates, with_budget_recalls
from openwater.evaluation.matches import Matches, confusion_matrix, list_objects, match_split
from openwater.evaluation.metrics import detections_to_keep
from openwater.evaluation.predictions import read_predictions
from openwater.evaluation.size_bins import DEFAULT_EDGES
from openwater.experiments.report.comparisons import Entry
from openwater.experiments.report.folds import division_of, fold_of
from openwater.experiments.runs.identity import digest
from openwater.experiments.runs.result import read_labels
from openwater.experiments.runs.stored import Run
from openwater.files import atomic_writer
from openwater.hardware import usable_cores
from openwater.outputs import LABELS, PREDICTIONS, RESULT
from openwater.processes import end_with_parent, starting_children

log = logging.getLogger(__name__)

ALARMS_PER_FRAME = 20  # an untrained model has hundreds
BYTES_PER_WORKER = 100_000_000  # of predictions, which take about as long to read as a process to start
LABEL_COST = 30  # a byte of labels takes as long to resample as so many of predictions take to read
MOST_WORKERS = 8
SIZE_METRICS = ("APs", "APm", "APl", "by_size")
METADATA = ("altitude", "pitch", "clip", "stated_areas")  # of a frame, which its fingerprint leaves out
RESAMPLED = "resampled/"


@dataclass(frozen=True)
class Analysis:
    metrics: dict[str, Any]  # the run's, with those by size and by false alarms scored anew
    resampled: dict[str, np.ndarray]  # a metric's name → its value in each resample of the bootstrap
    precision: np.ndarray  # (classes, recalls)
    recall: np.ndarray  # (1 + classes, rates of false alarms)
    bands: dict[str, np.ndarray]  # a condition's attribute → mAP50 in each of its bands
    confusion: np.ndarray  # this and the rest are at the confidence of the run's P and R
    alarms: np.ndarray  # (frames,) how many are false
    shown: Matches  # every hit, and each frame's most confident false alarms


@dataclass
class Analyses:
    of_run: dict[Run, Analysis] = field(default_factory=dict)
    splits: dict[str | None, Split] = field(default_factory=dict)  # by fingerprint
    resamplings: dict[str | None, Resampling] = field(default_factory=dict)
    edges: Sequence[float] = DEFAULT_EDGES  # between the size bins
    notes: list[str] = field(default_factory=list)

    def of(self, entry: Entry) -> list[Analysis]:
        """One for each seed whose predictions could be read."""
        return [self.of_run[run] for run in entry.runs if run in self.of_run]

    def leave_out(self, run: Run, error: Exception) -> None:
        self.notes.append(f"{run.name} is left out of whatever needs its predictions. {error}")


class Task(NamedTuple):
    run: Run
    split: Split  # shared by the runs of its fingerprint
    edges: Sequence[float]
    is_compared: bool  # with another run, and so needs the bootstrap


def read_matches(run: Run, split: Split) -> Matches:
    return match_split(split, read_predictions(run.path / PREDICTIONS, split), detections_to_keep(_cap(run)))


def _cap(run: Run) -> int:
    return int(run.get("metrics", "detection_cap") or COCO_CAP)


def best_confidence(run: Run) -> float:
    """That of the best mean F1, at which the papers take P and R."""
    return float(run.get("metrics", "paper", "confidence") or 0)


def analyse_runs(runs: Sequence[Run], cache: Path, edges: Sequence[float] = DEFAULT_EDGES) -> Analyses:
    """`cache` ends up with a file for each of these runs, and no other.

    Each run's metrics are brought up to date in memory, so that old and new runs share bins and areas.
    """
    analyses, readable = Analyses(edges=edges), {}
    for run in runs:
        try:
            split, key = read_labels(run.path), run.get("data", "fingerprint")
            analyses.splits[key] = _best_of(analyses.splits[key], split) if key in analyses.splits else split
            readable[run] = key, _stamps(run)
        except (OpenwaterError, OSError) as error:
            analyses.leave_out(run, error)
    analyses.resamplings = {key: Resampling.of(split) for key, split in analyses.splits.items()}
    sharing = Counter(key for key, _ in readable.values())
    metadata = {key: _metadata_digest(split) for key, split in analyses.splits.items()}
    tasks, files = {}, {}
    for run, (key, stamps) in readable.items():
        tasks[run] = Task(run, analyses.splits[key], edges, sharing[key] > 1)
        files[run] = cache / f"{digest(stamps)}{digest([metadata[key], edges, sharing[key] > 1])}.npz"

    new = [run for run, file in files.items() if not file.exists()]
    with _mapper(new) as each:
        analysed = each(_analyse, [tasks[run] for run in new])
        for number, (run, arrays) in enumerate(zip(new, analysed, strict=True), 1):
            if isinstance(arrays, OpenwaterError):
                analyses.leave_out(run, arrays)
                del files[run]
            else:
                with atomic_writer(files[run]) as stream:
                    np.savez(stream, allow_pickle=False, **arrays)
                log.info(f"Analysed {run.name} ({number} of {len(new)})")

    for run, file in files.items():
        analyses.of_run[run] = _load(file)
        run.result["metrics"] = analyses.of_run[run].metrics
    analyses.splits |= _pooled_folds(list(readable), analyses.splits)
    for stale in set(cache.glob("*.npz")) - set(files.values()):
        stale.unlink()
    return analyses


@contextmanager
def _mapper(runs: Sequence[Run]) -> Iterator[Callable[..., Iterator[Any]]]:
    """`map`, over several processes if there is enough work to repay starting them."""
    work = sum(
        (run.path / PREDICTIONS).stat().st_size + LABEL_COST * (run.path / LABELS).stat().st_size
        for run in runs
    )
    workers = min(work // BYTES_PER_WORKER, usable_cores(), MOST_WORKERS)
    if workers < 2:
        yield map
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)

    def each(*arguments: Any) -> Iterator[Any]:
        with starting_children():
            return pool.map(*arguments)

    try:
        yield each
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    end_with_parent()
    torch.set_num_threads(1)


def _best_of(first: Split, second: Split) -> Split:
    """Copies of one data set differ in whether their images are still there, and in their metadata."""
    best = max(first, second, key=lambda split: split.frames[0].path.exists())
    other = second if best is first else first
    fuller = [name for name in METADATA if _count_known(other, name) > _count_known(best, name)]
    return best.with_fields_of(other, *fuller) if fuller else best


def _count_known(split: Split, name: str) -> int:
    return sum(getattr(frame, name) is not None for frame in split.frames)


def _metadata_digest(split: Split) -> str:
    return digest(
        [[np.asarray(getattr(frame, name)).tolist() for name in METADATA] for frame in split.frames]
    )


def _pooled_folds(runs: Sequence[Run], splits: dict[str | None, Split]) -> dict[str | None, Split]:
    """For each cross-validation, all that was scored, which is where its objects are counted."""
    folds: dict[str | None, dict[str, Split]] = {}
    for run in runs:
        if fold_of(run) is not None:
            key = run.get("data", "fingerprint")
            folds.setdefault(division_of(run), {})[key] = splits[key]
    return {
        division: replace(
            next(iter(own.values())), frames=[f for split in own.values() for f in split.frames]
        )
        for division, own in folds.items()
    }


def _stamps(run: Run) -> list[tuple[str, int, int]]:
    """They change with the run's files, and with the code that analyses them."""
    code = [Path(__file__), *sorted(Path(curves.__file__).parent.glob("*.py"))]
    paths = [*code, *(run.path / name for name in (PREDICTIONS, LABELS, RESULT))]
    return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]


def _analyse(task: Task) -> dict[str, np.ndarray] | OpenwaterError:
    """The error is returned, so that one damaged file does not end the other runs' turn."""
    run, split, edges, is_compared = task
    try:  # by its own labels, since another copy of the data may have other ids
        detections = read_predictions(run.path / PREDICTIONS, read_labels(run.path))
    except OpenwaterError as error:
        return error
    matches, objects = match_split(split, detections, detections_to_keep(_cap(run))), list_objects(split)
    coco, confidence = CocoMatches.of(split, detections, _cap(run), edges), best_confidence(run)
    sized = {name: figures for name, figures in coco.metrics().items() if name in SIZE_METRICS}
    metrics = with_budget_recalls(run.metrics | sized, split, matches)
    resampled = (
        resample_metrics(split, Resampling.of(split), coco, matches, confidence) if is_compared else {}
    )

    confident = matches.where(matches.scores >= confidence)
    alarms = np.flatnonzero(confident.outcomes == curves.FALSE_ALARM)
    alarm_frames = confident.frames[alarms]
    rank_in_frame = np.arange(len(alarms)) - np.searchsorted(alarm_frames, alarm_frames)
    is_shown = confident.outcomes == curves.HIT
    is_shown[alarms[rank_in_frame < ALARMS_PER_FRAME]] = True
    return {
        "metrics": np.array(json.dumps(metrics)),
        **{RESAMPLED + name: values for name, values in resampled.items()},
        "precision": precision_at_recalls(matches, objects, len(split.classes)),
        "recall": recall_at_rates(split, matches, RATES),
        "confusion": confusion_matrix(split, confident),
        "alarms": np.bincount(alarm_frames, minlength=len(split.frames)),
        **{
            condition.attribute: map50_by_band(matches, objects, split, condition) for condition in CONDITIONS
        },
        **confident.where(is_shown)._asdict(),
    }


def _load(path: Path) -> Analysis:
    with np.load(path) as arrays:
        return Analysis(
            json.loads(arrays["metrics"].item()),
            {name.removeprefix(RESAMPLED): arrays[name] for name in arrays if name.startswith(RESAMPLED)},
            arrays["precision"],
            arrays["recall"],
            {condition.attribute: arrays[condition.attribute] for condition in CONDITIONS},
            arrays["confusion"],
            arrays["alarms"],
            Matches(*(arrays[name] for name in Matches._fields)),
        )
