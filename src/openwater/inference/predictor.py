"""Detecting objects in pictures with any model: what `openwater.load` gives and `predict` runs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
import torch

from openwater.boxes import Detections, area
from openwater.data.images import fit, read_image
from openwater.data.letterbox import letterbox, padded_size, restore
from openwater.errors import OpenwaterError, suggest
from openwater.evaluation.metrics import detections_to_keep
from openwater.evaluation.predictions import coco_box
from openwater.evaluation.thresholds import DEFAULT_THRESHOLD, check_fraction, look_up
from openwater.inference import feeds
from openwater.inference.drawing import annotate
from openwater.inference.prefetch import ahead, side_by_side
from openwater.inference.runtimes import Runtime, open_runtime
from openwater.inference.sources import Picture, Source, Video, find_sources
from openwater.inference.weights import ModelCard

Image = str | Path | np.ndarray
Threshold = float | Mapping[str, float] | None
OnError = Callable[[OpenwaterError], None]


@dataclass(frozen=True, eq=False)
class Prediction:
    """What was found in one picture, best first."""

    boxes: np.ndarray  # (N, 4): left, top, right and bottom, in the picture's own pixels
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,) indices into `classes`
    classes: tuple[str, ...]
    picture: Picture

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    def records(self) -> list[dict[str, Any]]:
        """As in a COCO results file, where a box is left, top, width and height."""
        return [
            {"category_name": name, "bbox": coco_box(box), "score": round(score, 7)}
            for name, box, score in zip(self.names, self.boxes.tolist(), self.scores.tolist(), strict=True)
        ]

    def annotated(self) -> np.ndarray:
        """A copy of the picture with the detections drawn on it."""
        captions = [f"{name} {score:.2f}" for name, score in zip(self.names, self.scores, strict=True)]
        return annotate(self.picture.image, self.boxes, self.labels, captions)


class Fitted(NamedTuple):
    picture: Picture
    image: np.ndarray  # resized
    input_size: tuple[int, int]  # (width, height), with its padding


def fit_for(runtime: Runtime, image: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """An image resized for a model, and the (width, height) to which it is then padded."""
    height, width = image.shape[:2]
    long_side, fixed = runtime.card.image_size, runtime.input_size
    if fixed:  # a frame of another shape than the export was made for shrinks until it fits
        longer = max(width, height)
        long_side = min(long_side, fixed[0] * longer // width, fixed[1] * longer // height)
    fitted = fit(image, long_side)
    return fitted, fixed or padded_size(fitted.shape[1], fitted.shape[0])


class Predictor:
    def __init__(
        self, runtime: Runtime, thresholds: Mapping[str, float], batch_size: int | None = None
    ) -> None:
        self.runtime, self.classes = runtime, runtime.card.classes
        self.thresholds = dict(thresholds)
        self.batch_size = 1 if runtime.input_size else batch_size or runtime.batch_size

    @overload
    def __call__(self, images: Image) -> Prediction: ...  # type: ignore[overload-overlap]

    @overload
    def __call__(self, images: Sequence[Image]) -> list[Prediction]: ...

    def __call__(self, images: Image | Sequence[Image]) -> Prediction | list[Prediction]:
        """Of an image file or (H, W, 3) RGB bytes, or of each in a list."""
        if isinstance(images, str | Path | np.ndarray):
            return self._predict([self.prepare(images)])[0]
        return list(self._in_batches(ahead(self.prepare, images)))

    def stream(
        self, source: str | Path | int, on_error: OnError | None = None, give_up_after: float | None = None
    ) -> Generator[Prediction, None, None]:
        """A prediction for each picture of an image, folder, video, camera or stream, in flat memory.

        An unreadable file raises, unless `on_error` is there to receive it.
        """
        for are_images, group in groupby(find_sources(source), lambda one: one.is_image):
            if are_images:
                yield from self.over_images(group, on_error)
                continue
            for one in group:
                try:
                    yield from self.over_video(Video(one), give_up_after)
                except OpenwaterError as error:
                    (on_error or _raise)(error)

    def over_images(self, sources: Iterable[Source], on_error: OnError | None = None) -> Iterator[Prediction]:
        def attempt(source: Source) -> Fitted | OpenwaterError:
            try:
                return self._fit(Picture(read_image(Path(str(source.location))), source.name))
            except OpenwaterError as error:
                return error

        def readable() -> Iterator[Fitted]:
            for outcome in ahead(attempt, sources):
                if isinstance(outcome, Fitted):
                    yield outcome
                else:
                    (on_error or _raise)(outcome)

        return self._in_batches(readable())

    def over_video(
        self, video: Video, give_up_after: float | None = None
    ) -> Generator[Prediction, None, None]:
        if video.is_live:
            with closing(feeds.live(video, give_up_after)) as pictures:
                for picture in pictures:
                    yield from self._predict([self._fit(picture)])
        else:
            with closing(feeds.recorded(video, self._fit)) as frames:
                yield from self._in_batches(frames)

    def prepare(self, image: Image) -> Fitted:
        if not isinstance(image, np.ndarray):
            return self._fit(Picture(read_image(Path(image)), str(image)))
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
            raise OpenwaterError(
                f"An image is (height, width, 3) RGB uint8, not {image.shape} {image.dtype}."
            )
        return self._fit(Picture(image))

    def _fit(self, picture: Picture) -> Fitted:
        return Fitted(picture, *fit_for(self.runtime, picture.image))

    def _in_batches(self, pictures: Iterable[Fitted]) -> Iterator[Prediction]:
        run = side_by_side if self.runtime.device.type == "cpu" else map
        for predictions in run(self._predict, self._batches(pictures)):
            yield from predictions

    def _batches(self, pictures: Iterable[Fitted]) -> Iterator[list[Fitted]]:
        batch: list[Fitted] = []
        try:
            for fitted in pictures:
                batch.append(fitted)
                if len(batch) == self.batch_size:
                    full, batch = batch, []
                    yield full
        except OpenwaterError:  # what was read before the damage still counts
            yield batch
            raise
        yield batch

    @torch.inference_mode()
    def _predict(self, batch: Sequence[Fitted]) -> list[Prediction]:
        """Each picture runs only with others of its padded size, so that none depends on its neighbours."""
        by_size = defaultdict(list)
        for position, fitted in enumerate(batch):
            by_size[fitted.input_size].append(position)
        least = torch.tensor([self.thresholds[name] for name in self.classes])
        limit = detections_to_keep(self.runtime.card.detection_cap)
        found: dict[int, Detections] = {}
        for size, positions in by_size.items():
            boxes, scores = self.runtime(letterbox([batch[position].image for position in positions], size))
            # Before the limit, so that one class's rejects do not crowd out another's detections.
            passed = scores * (scores >= least.to(scores.device))
            found |= zip(positions, self.runtime.head.select(boxes, passed, 0, limit), strict=True)
        return [self._restored(fitted, found[position]) for position, fitted in enumerate(batch)]

    def _restored(self, fitted: Fitted, found: Detections) -> Prediction:
        height, width = fitted.picture.image.shape[:2]
        found = restore(found, (width, height), max(fitted.image.shape[:2]), fitted.input_size)
        is_visible = area(found.boxes) > 0  # not wholly in the padding
        boxes, scores, labels = (values[is_visible].numpy() for values in found)
        return Prediction(boxes, scores, labels, self.classes, fitted.picture)


def _raise(error: OpenwaterError) -> None:
    raise error


def settle_thresholds(
    card: ModelCard, threshold: Threshold = None, recall: float | None = None
) -> dict[str, float]:
    """The stored thresholds, or those for `recall`. `threshold` replaces all, or those it names."""
    stored = card.thresholds or {}
    if recall is not None:
        if not card.recall_thresholds:
            raise OpenwaterError(
                "This model holds no validation scores to meet a recall with. "
                "`openwater evaluate weights=… store=true` writes a copy of its weights that does."
            )
        stored = look_up(card.recall_thresholds, recall)
    given = threshold if isinstance(threshold, Mapping) else dict.fromkeys(card.classes, threshold)
    chosen = {name: stored.get(name, DEFAULT_THRESHOLD) for name in card.classes}
    for name, value in given.items():
        if str(name) not in chosen:
            raise OpenwaterError(f"The model has no class {name}. {suggest(str(name), chosen)}")
        if value is not None:
            check_fraction("threshold", value)
            chosen[str(name)] = value
    return chosen


def resize(runtime: Runtime, image_size: int | None) -> None:
    """Has a model take frames at another long side than it was trained at."""
    if image_size is None or image_size == runtime.card.image_size:
        return
    if runtime.input_size:
        raise OpenwaterError("This export has a fixed shape, so its image_size cannot change.")
    if type(image_size) is not int or image_size < 1:
        raise OpenwaterError(f"image_size is a whole number of pixels, not {image_size}.")
    runtime.card = replace(runtime.card, image_size=image_size)


def load(
    path: str | Path,
    *,
    trust: Collection[str] = (),
    threshold: Threshold = None,
    recall: float | None = None,
    image_size: int | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    precision: str | None = None,
    cuda_graph: bool = False,
) -> Predictor:
    """The predictor of a weights file, a run's folder or an exported model.

    Loading runs no code but openwater's and that of the modules named in `trust`.
    """
    if batch_size is not None and batch_size < 1:
        raise OpenwaterError(f"batch_size is at least 1, not {batch_size}.")
    runtime = open_runtime(Path(path).expanduser(), trust, device, precision, cuda_graph)
    resize(runtime, image_size)
    return Predictor(runtime, settle_thresholds(runtime.card, threshold, recall), batch_size)
