"""A search of a whole source, written to a folder as it goes, and resumed there after a stop."""

import hashlib
import json
import logging
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from openwater.console import with_progress_bar
from openwater.errors import OpenwaterError
from openwater.files import PARTIAL_SUFFIX
from openwater.inference.annotated_names import ANNOTATED, LIVE_VIDEO, video_names
from openwater.inference.prediction import Prediction
from openwater.inference.predictor import Predictor
from openwater.inference.recording import AnnotatedVideo, RecordLines, RecordList, with_pictures
from openwater.inference.search_checkpoint import Checkpoint, describe_problem, recount_lines
from openwater.inference.source_list import LIVE_PREDICTIONS, SOURCES, write_source_list
from openwater.inference.sources import (
    Kind,
    Source,
    Unsearched,
    report_passed_over,
    split_pages,
)
from openwater.inference.video.reader import Video
from openwater.inference.video.thinning import Thinning
from openwater.outputs import (
    PREDICTIONS,
    RESULT,
    content_digest,
    read_result,
    write_result,
)

log = logging.getLogger(__name__)

WRITTEN = (PREDICTIONS, LIVE_PREDICTIONS, ANNOTATED, SOURCES)
LOCK = ".predict.lock"
CHECKPOINT_SECONDS = 2.0


def digest_request(options: Mapping[str, Any], weights: Path, sources: list[Source]) -> str:
    """The same for two commands only if they have the same model, settings and footage."""

    def identify(source: Source) -> object:
        if not isinstance(source.location, Path):
            return re.sub(r"://.*@", "://", str(source.location))  # a password could be guessed from a digest
        with suppress(OSError):
            if source.location.is_file():
                status = source.location.stat()
                return source.name, status.st_size, status.st_mtime_ns
        return source.name

    request = {**_given(options), "weights": content_digest(weights), "source": list(map(identify, sources))}
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:16]


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that are null, so that a new key does not keep a stopped search from resuming."""
    given = {key: value for key, value in options.items() if value is not None}
    return given | {"views": {key: value for key, value in given["views"].items() if value is not None}}


@contextmanager
def _lock_folder(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise OpenwaterError(f"Another predict is writing to {folder}. Choose another output=.") from error
    except OSError as error:
        raise OpenwaterError(f"Cannot write to {folder}: {error.strerror or error}.") from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            (folder / LOCK).unlink()


class SearchJob:
    """Searches the pictures, then the videos."""

    def __init__(
        self,
        predictor: Predictor,
        sources: list[Source],
        folder: Path,
        request: str,
        *,
        draw: bool,
        max_frames: int | None,
        give_up_after: float | None,
        frames_per_second: float | None = None,
        on_live_frame: Callable[[Prediction], None] | None = None,
    ) -> None:
        self.predictor, self.folder, self.request = predictor, folder, request
        self.draw, self.max_frames, self.give_up_after = draw, max_frames, give_up_after
        self.frames_per_second, self.on_live_frame = frames_per_second, on_live_frame
        # A camera or a stream is the only source, and only opening it shows whether it is live.
        self.remote = None if isinstance(sources[0].location, Path) else Video(sources[0])
        self.is_live = bool(self.remote and self.remote.is_live)
        self.records_path = folder / (LIVE_PREDICTIONS if self.is_live else PREDICTIONS)
        self.sources = sorted(sources, key=lambda source: source.kind.value)
        self.indices = {source.name: index for index, source in enumerate(self.sources)}
        self.video_paths = self._name_videos()
        self.notes: list[str] = []
        self.progress = Checkpoint()
        self.saved, self.saved_at = Checkpoint(), time.monotonic()

    def run(self) -> None:
        """Raises if part of the source could not be searched, once the rest has been."""
        with _lock_folder(self.folder):
            self._run()

    def _run(self) -> None:
        earlier = read_result(self.folder) if (self.folder / RESULT).exists() else {}
        self._check_precision(earlier)
        if earlier.get("status") == "finished" and self.records_path.exists() and not self.is_live:
            log.info(f"This search has finished already, and is in {self.folder}")
            return
        if earlier:
            self._resume(earlier)
        self._write_result("running")
        write_source_list(self.folder, self.sources, self.max_frames)
        try:
            self._search()
        except BaseException:  # Ctrl-C included: what was found so far is kept
            with suppress(OpenwaterError):  # on a full disk, the last checkpoint stands
                self._write_result("stopped")
            self._summarise()
            log.info(f"To resume, run the same command with output={self.folder}")
            raise
        reasons = [problem["reason"] for problem in self._problems()]
        self._write_result("incomplete" if reasons else "finished")
        self._summarise()
        if reasons:
            rest = " The rest was." if self.progress.pictures else ""
            raise OpenwaterError("\n    ".join([f"Not everything could be searched.{rest}", *reasons]))

    def _check_precision(self, earlier: dict[str, Any]) -> None:
        now = self.predictor.runtime.precision
        if (before := earlier.get("precision", now)) != now:
            raise OpenwaterError(
                f"The search in {self.folder} was made in {before}, and this one would be in {now}. "
                f"Add precision={before} to go on with it, or choose another output=."
            )

    def _resume(self, earlier: dict[str, Any]) -> None:
        for leftover in (self.folder / ANNOTATED).rglob(f".*{PARTIAL_SUFFIX}*"):
            leftover.unlink()
        if self.is_live and self.records_path.exists():
            video_bytes = _size_of(self.video_paths[0])
            checkpoint = replace(recount_lines(self.records_path), video_bytes=video_bytes)
            checkpoint.skipped_frames = earlier.get("skipped_frames", {})
        else:
            checkpoint = Checkpoint(**earlier.get("checkpoint", {}))
        written = {self.records_path: checkpoint.record_bytes}
        if checkpoint.video_bytes:
            written[self.video_paths[checkpoint.source]] = checkpoint.video_bytes
        if "checkpoint" not in earlier and not self.is_live:
            log.info(f"Searching again, in place of the earlier search in {self.folder}")
        elif any(_size_of(path) < size for path, size in written.items()):
            log.warning(f"Starting again, since part of what was written to {self.folder} is gone.")
        else:
            log.info(f"Resuming after {_count_pictures(checkpoint.pictures)}")
            self.saved, self.progress = checkpoint, Checkpoint(**asdict(checkpoint))

    def _search(self) -> None:
        if self.is_live:
            log.info(f"Writing {self.records_path} until Ctrl-C")
        writer = RecordLines if self.is_live else RecordList
        self.records = writer(self.records_path, self.progress.record_bytes)
        with closing(self.records):
            remaining = self.sources[self.progress.source :]
            self._search_images([source for source in remaining if source.kind is Kind.IMAGE])
            for source in remaining:
                if source.kind is Kind.VIDEO:
                    self._search_video(source)
            self.records.sync()
        failed = {problem["file_name"] for problem in self.progress.problems}
        self.notes = report_passed_over(self.sources, failed, self._report)

    def _search_images(self, images: list[Source]) -> None:
        if not images:
            return
        start = self.progress.source, self.progress.position
        pages = split_pages(images, self._report)
        unsearched = (page for page in pages if (self.indices[page.name], page.page or 0) >= start)
        predictions = self.predictor.over_images(unsearched, self._report, self.draw)
        if self.draw:
            predictions = with_pictures(predictions, self.folder / ANNOTATED)
        for prediction in with_progress_bar(predictions, len(images), "Images"):
            self._record(prediction)
            del prediction  # a very large picture must be gone before the next is decoded
            self._save_if_due(None)

    def _search_video(self, source: Source) -> None:
        index, most = self.indices[source.name], self.max_frames
        if self.progress.source < index:
            self.progress.source, self.progress.position, self.progress.video_bytes = index, 0, 0
        try:
            video = self.remote or Video(source)
        except Unsearched as error:
            self._report(error)
            return
        # A recording is read from its start again, and so counted again.
        skipped = self.progress.skipped_frames
        thinning = Thinning(self.frames_per_second, skipped.get(source.name, 0) if self.is_live else 0)
        first, share = self.progress.position, thinning.share(video.fps)
        total, done = most, 0
        if not self.is_live:
            total = math.ceil(share * min(filter(None, [video.length, most]), default=0)) or None
            done = math.ceil(share * first)

        def note_skipped() -> None:
            if thinning.skipped:
                skipped[source.name] = thinning.skipped

        predictions = self.predictor.over_video(
            video, self._report, self.give_up_after, first, most, thinning
        )
        with closing(predictions), self._annotated_video(index, video.fps, share) as annotated:
            for prediction in with_progress_bar(predictions, total, source.name, done):
                if self.is_live and self.on_live_frame:  # first, since drawing spoils the picture
                    self.on_live_frame(prediction)
                if annotated:
                    annotated.add(prediction)
                self._record(prediction)
                note_skipped()
                self._save_if_due(annotated)
        note_skipped()

    @contextmanager
    def _annotated_video(self, index: int, fps: float, share: float) -> Iterator[AnnotatedVideo | None]:
        if not self.draw:
            yield None
            return
        annotated = AnnotatedVideo(self.video_paths[index], fps, self.progress.video_bytes, share)
        try:
            yield annotated
        except BaseException:
            with suppress(OpenwaterError):  # the first failure is the one to report
                annotated.close()
            raise
        annotated.close()

    def _name_videos(self) -> dict[int, Path]:
        if self.remote:
            return {0: self.folder / ANNOTATED / LIVE_VIDEO}
        names = video_names((one.name for one in self.sources if one.kind is Kind.VIDEO), self.indices)
        return {self.indices[video]: self.folder / ANNOTATED / name for video, name in names.items()}

    def _record(self, prediction: Prediction) -> None:
        picture, progress = prediction.picture, self.progress
        self.records.add(prediction)
        progress.count(prediction.names)
        progress.source = self.indices[picture.source]
        progress.position = (picture.page or picture.frame or 0) + 1
        progress.record_bytes = self.records.size

    def _report(self, error: Unsearched) -> None:
        if len(self.sources) > 1:  # or the error that ends the command follows at once
            log.warning(str(error))
        if (problem := describe_problem(error)) not in self.progress.problems:
            self.progress.problems.append(problem)

    def _place_of(self, problem: dict[str, Any]) -> tuple[int, float]:
        return self.indices[problem["file_name"]], problem.get("position", float("inf"))

    def _problems(self) -> list[dict[str, Any]]:
        """Reading runs ahead of searching, so they are not found in order."""
        return sorted(self.progress.problems, key=self._place_of)

    def _save_if_due(self, annotated: AnnotatedVideo | None) -> None:
        """A video resumes only between fragments, so that it comes out the same as an unbroken one."""
        if time.monotonic() - self.saved_at < CHECKPOINT_SECONDS or (annotated and annotated.pending_frames):
            return
        self.records.sync()
        if annotated:
            annotated.file.sync()
            self.progress.video_bytes = annotated.file.size
        reached = self.progress.source, self.progress.position
        problems = [problem for problem in self._problems() if self._place_of(problem) < reached]
        self.saved = Checkpoint(**asdict(replace(self.progress, problems=problems)))
        self._write_result("running")
        self.saved_at = time.monotonic()

    def _counts(self) -> dict[str, int]:
        return dict.fromkeys(self.predictor.classes, 0) | self.progress.detections

    def _write_result(self, status: str) -> None:
        problems = self._problems()
        result = {
            "status": status,
            "request": self.request,
            "model": self.predictor.runtime.description,
            "precision": self.predictor.runtime.precision,
            "thresholds": self.predictor.thresholds,
            "pictures": self.progress.pictures,
            "frames_per_second": self.frames_per_second,
            "skipped_frames": self.progress.skipped_frames,
            "detections": self._counts(),
            "unreadable": [problem["reason"] for problem in problems],
            "unsearched": problems,
            "notes": self.notes,
        }
        if status in ("running", "stopped"):
            result["checkpoint"] = asdict(self.saved)
        write_result(self.folder, result)

    def _summarise(self) -> None:
        if self.notes:
            more = f" So were {len(self.notes) - 1:,} more, which {RESULT} lists." if self.notes[1:] else ""
            log.info(self.notes[0] + more)
        if skipped := sum(self.progress.skipped_frames.values()):
            log.info(f"Frames skipped by frames_per_second={self.frames_per_second:g}: {skipped:,}")
        counts = ", ".join(f"{name} {count:,}" for name, count in self._counts().items())
        log.info(f"In {_count_pictures(self.progress.pictures)}: {counts}\nWritten to {self.folder}")


def _count_pictures(count: int) -> str:
    return "1 picture" if count == 1 else f"{count:,} pictures"


def _size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
