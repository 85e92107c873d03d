"""The `predict` command: a source's detections, written as they are found."""

import logging
import secrets
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

from openwater.errors import OpenwaterError, check_count, check_number
from openwater.experiments.opening import open_model
from openwater.experiments.outputs import OUTPUTS, check_free, output_folder
from openwater.experiments.result_file import PREDICTIONS
from openwater.experiments.results import write_result
from openwater.files import atomic_writer
from openwater.inference.loading import settle_thresholds
from openwater.inference.prediction import Prediction
from openwater.inference.predictor import Predictor
from openwater.inference.progress import tracked
from openwater.inference.recording import RecordLines, RecordList, with_pictures, with_video
from openwater.inference.sources import Source, Video, find_sources

log = logging.getLogger(__name__)

LIVE_PREDICTIONS = "predictions.jsonl"
ANNOTATED = "annotated"
LIVE_VIDEO = "stream"


def predict(settings: dict[str, Any]) -> None:
    source = settings["source"]
    if not isinstance(source, str | int) or source == "":
        raise OpenwaterError(
            "Give one image, folder, video, camera or stream as source=. --help has examples."
        )
    for key, least in {"batch_size": 1, "max_frames": 1, "give_up_after": 0}.items():
        if settings[key] is not None:
            (check_number if key == "give_up_after" else check_count)(key, settings[key], least)
    sources = find_sources(source)
    moment = f"{datetime.now():%Y-%m-%d-%H%M%S}"
    folder = output_folder(settings["output"], OUTPUTS / "predict", moment, secrets.token_hex(2))
    if Path(str(source)).is_dir() and folder.resolve().is_relative_to(Path(str(source)).resolve()):
        raise OpenwaterError(
            f"{folder} is inside the source, where nothing is written. Choose another output=."
        )
    check_free(folder, [PREDICTIONS, LIVE_PREDICTIONS, ANNOTATED])

    runtime = open_model(settings)
    thresholds = settle_thresholds(runtime.card, settings["threshold"], settings["recall"])
    shown = ", ".join(f"{name} {least:.3g}" for name, least in thresholds.items())
    log.info(f"On {runtime.description}, with the thresholds {shown}")
    _Job(Predictor(runtime, thresholds, settings["batch_size"]), sources, folder, settings).run()


class _Job:
    def __init__(
        self, predictor: Predictor, sources: list[Source], folder: Path, settings: dict[str, Any]
    ) -> None:
        self.predictor, self.sources, self.folder, self.settings = predictor, sources, folder, settings
        self.names = {source.name.casefold() for source in sources}
        self.pictures, self.found = 0, Counter(dict.fromkeys(predictor.classes, 0))
        self.problems: list[str] = []

    def run(self) -> None:
        # A camera or a stream is the only source, and only opening it shows whether it is live.
        remote = None if isinstance(self.sources[0].location, Path) else Video(self.sources[0])
        is_live = bool(remote and remote.is_live)
        stopped: BaseException | None = None
        with self._records(is_live) as records:
            try:
                with closing(self._video(remote, LIVE_VIDEO) if remote else self._files()) as predictions:
                    for prediction in predictions:
                        records.add(prediction)
                        self.pictures += 1
                        self.found.update(prediction.names)
            except BaseException as error:  # Ctrl-C included: what was found so far is kept
                stopped = error
        self._conclude("stopped" if stopped else "incomplete" if self.problems else "finished")
        if stopped:
            raise stopped
        if self.problems:
            rest = " The rest were finished." * (len(self.problems) < len(self.sources))
            raise OpenwaterError("\n    ".join([f"Not every source could be read.{rest}", *self.problems]))

    @contextmanager
    def _records(self, is_live: bool) -> Iterator[RecordList | RecordLines]:
        if not is_live:
            with atomic_writer(self.folder / PREDICTIONS) as file:
                yield (records := RecordList(file))
                records.finish()
            return
        path = self.folder / LIVE_PREDICTIONS
        log.info(f"Writing {path} until Ctrl-C")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as lines:
                yield RecordLines(lines)
        except OSError as error:
            raise OpenwaterError(f"Cannot write {path}: {error.strerror or error}.") from error

    def _files(self) -> Generator[Prediction, None, None]:
        if images := [source for source in self.sources if source.is_image]:
            predictions = self.predictor.over_images(images, self._note)
            if self.settings["draw"]:
                predictions = with_pictures(predictions, self.folder / ANNOTATED)
            yield from tracked(predictions, len(images), "Images")
        for source in self.sources:
            if not source.is_image:
                try:
                    video = Video(source)
                except OpenwaterError as error:
                    self._note(error)
                else:
                    yield from self._video(video, source.name)

    def _video(self, video: Video, name: str) -> Generator[Prediction, None, None]:
        most = self.settings["max_frames"]
        total = min(filter(None, [video.length, most]), default=None)
        with closing(self.predictor.over_video(video, self.settings["give_up_after"])) as frames:
            predictions = self._until_damage(islice(frames, most))
            if self.settings["draw"]:
                predictions = with_video(predictions, self._video_path(name), video.fps)
            yield from tracked(predictions, total, video.source.name)

    def _until_damage(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        try:
            yield from predictions
        except OpenwaterError as error:
            self._note(error)

    def _video_path(self, name: str) -> Path:
        """a.mp4 keeps its name, and a.mov becomes a.mov.mp4 or, if that is taken, a.mov.mp4.mp4."""
        if not name.lower().endswith(".mp4"):
            while (name := f"{name}.mp4").casefold() in self.names:
                pass
            self.names.add(name.casefold())
        return self.folder / ANNOTATED / name

    def _note(self, error: OpenwaterError) -> None:
        if len(self.sources) > 1:  # or the error that ends the command follows at once
            log.warning(str(error))
        self.problems.append(str(error))

    def _conclude(self, status: str) -> None:
        result = {
            "status": status,
            "model": self.predictor.runtime.description,
            "thresholds": self.predictor.thresholds,
            "pictures": self.pictures,
            "detections": self.found,
            "unreadable": self.problems,
        }
        write_result(self.folder, result)
        counts = ", ".join(f"{name} {count:,}" for name, count in self.found.items())
        log.info(
            f"In {self.pictures:,} picture{'s' * (self.pictures != 1)}: {counts}\nWritten to {self.folder}"
        )
