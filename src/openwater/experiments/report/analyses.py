"""What a report needs from a run's predictions. Reading them is its slow step, so each is read once."""

import hashlib
import inspect
import logging
import multiprocessing
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from openwater.data.index import Split
from openwater.errors import OpenwaterError
from openwater.evaluation import curves
from openwater.evaluation.breakdowns import CONDITIONS, map50_by_band, precision_at_recalls
from openwater.evaluation.matches import Matches, confusion_matrix, list_objects, match_split
from openwater.evaluation.metrics import detections_to_keep
from openwater.evaluation.predictions import read_predictions
from openwater.experiments.report.comparisons import Entry
from openwater.experiments.runs.result import read_labels
from openwater.experiments.runs.stored import Run
from openwater.files import atomic_writer
from openwater.hardware import usable_cores
from openwater.outputs import LABELS, PREDICTIONS, RESULT
from openwater.processes import end_with_parent, starting_children

log = logging.getLogger(__name__)

ALARMS_PER_FRAME = 20  # an untrained model has hundreds
BYTES_PER_WORKER = 100_000_000  # of predictions, which take about as long to read as a process to start
MOST_WORKERS = 8


@dataclass(frozen=True)
class Analysis:
    precision: np.ndarray  # (classes, recalls)
    bands: dict[str, np.ndarray]  # a condition's attribute → mAP50 in each of its bands
    confusion: np.ndarray  # this and the rest are at the confidence of the run's P and R
    alarms: np.ndarray  # (frames,) how many are false
    shown: Matches  # every hit, and each frame's most confident false alarms


@dataclass
class Analyses:
    of_run: dict[Run, Analysis] = field(default_factory=dict)
    splits: dict[str | None, Split] = field(default_factory=dict)  # by fingerprint
    notes: list[str] = field(default_factory=list)

    def of(self, entry: Entry) -> list[Analysis]:
        """One for each seed whose predictions could be read."""
        return [self.of_run[run] for run in entry.runs if run in self.of_run]

    def leave_out(self, run: Run, error: Exception) -> None:
        self.notes.append(f"{run.name} is left out of whatever needs its predictions. {error}")


def read_split(run: Run) -> Split:
    try:
        return read_labels(run.path)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise OpenwaterError(f"Cannot read {run.path / LABELS}: {error}") from error


def read_matches(run: Run, split: Split) -> Matches:
    detections = read_predictions(run.path / PREDICTIONS, split)
    return match_split(split, detections, detections_to_keep(run.get("metrics", "detection_cap") or 0))


def best_confidence(run: Run) -> float:
    """That of the best mean F1, at which the papers take P and R."""
    return float(run.get("metrics", "paper", "confidence") or 0)


def analyse_runs(runs: Sequence[Run], cache: Path) -> Analyses:
    """`cache` ends up with a file for each of these runs, and no other."""
    analyses, files = Analyses(), {}
    for run in runs:
        try:
            split, key = read_split(run), run.get("data", "fingerprint")
            analyses.splits[key] = max(analyses.splits.get(key, split), split, key=_usefulness)
            files[run] = cache / f"{_state(run)}.npz"
        except (OpenwaterError, OSError) as error:
            analyses.leave_out(run, error)

    new = [run for run, file in files.items() if not file.exists()]
    with _mapper(new) as each:
        for number, (run, arrays) in enumerate(zip(new, each(_analyse, new), strict=True), 1):
            if isinstance(arrays, OpenwaterError):
                analyses.leave_out(run, arrays)
                del files[run]
            else:
                with atomic_writer(files[run]) as file:
                    np.savez(file, allow_pickle=False, **arrays)
                log.info(f"Analysed {run.name} ({number} of {len(new)})")

    analyses.of_run = {run: _load(file) for run, file in files.items()}
    for stale in set(cache.glob("*.npz")) - set(files.values()):
        stale.unlink()
    return analyses


@contextmanager
def _mapper(runs: Sequence[Run]) -> Iterator[Callable[..., Iterator[Any]]]:
    """`map`, over several processes if there is enough work to repay starting them."""
    work = sum((run.path / PREDICTIONS).stat().st_size for run in runs)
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


def _usefulness(split: Split) -> tuple[bool, int]:
    """Copies of one data set differ in whether their images are still there, and in their metadata."""
    return split.frames[0].path.exists(), sum(frame.altitude is not None for frame in split.frames)


def _state(run: Run) -> str:
    """Changes with the run's files, and with the code that analyses them."""
    code = [__file__, inspect.getfile(map50_by_band), inspect.getfile(match_split), curves.__file__]
    paths = [*map(Path, code), *(run.path / name for name in (PREDICTIONS, LABELS, RESULT))]
    stamps = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()[:20]


def _analyse(run: Run) -> dict[str, np.ndarray] | OpenwaterError:
    """The error is returned, so that one damaged file does not end the other runs' turn."""
    try:
        split = read_split(run)
        matches, objects = read_matches(run, split), list_objects(split)
    except OpenwaterError as error:
        return error
    confident = matches.where(matches.scores >= best_confidence(run))
    alarms = np.flatnonzero(confident.outcomes == curves.FALSE_ALARM)
    alarm_frames = confident.frames[alarms]
    rank_in_frame = np.arange(len(alarms)) - np.searchsorted(alarm_frames, alarm_frames)
    is_shown = confident.outcomes == curves.HIT
    is_shown[alarms[rank_in_frame < ALARMS_PER_FRAME]] = True
    return {
        "precision": precision_at_recalls(matches, objects, len(split.classes)),
        "confusion": confusion_matrix(split, confident),
        "alarms": np.bincount(alarm_frames, minlength=len(split.frames)),
        **{
            condition.attribute: map50_by_band(matches, objects, split, condition) for condition in CONDITIONS
        },
        **confident.where(is_shown)._asdict(),
    }


def _load(path: Path) -> Analysis:
    with np.load(path) as arrays:
        bands = {condition.attribute: arrays[condition.attribute] for condition in CONDITIONS}
        shown = Matches(*(arrays[name] for name in Matches._fields))
        return Analysis(arrays["precision"], bands, arrays["confusion"], arrays["alarms"], shown)
