"""Detecting objects in pictures with any model: what `openwater.load` gives and `predict` runs."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, overload

import numpy as np
import torch
from torch import Tensor

from openwater.boxes import Detections, area
from openwater.data.images import fit, read_image
from openwater.data.views import View, gathered
from openwater.errors import OpenwaterError
from openwater.evaluation.metrics import MIN_SCORE
from openwater.inference import feeds
from openwater.inference.batched import detect_frames
from openwater.inference.prediction import Prediction
from openwater.inference.prefetch import ahead, side_by_side
from openwater.inference.runtimes import Runtime
from openwater.inference.sources import Picture, Source, Video, find_sources
from openwater.inference.weights import ModelCard

Image = str | Path | np.ndarray
OnError = Callable[[OpenwaterError], None]


class Fitted(NamedTuple):
    picture: Picture
    views: list[View]


def views_for(card: ModelCard, fixed: tuple[int, int] | None, image: np.ndarray) -> list[View]:
    """`fixed` is the one input size that an export may have. A frame of another shape shrinks to fit it."""
    (height, width), long_side = image.shape[:2], card.image_size
    if fixed and not card.views.tile:
        longer = max(width, height)
        long_side = min(long_side, fixed[0] * longer // width, fixed[1] * longer // height)
    return card.views.of(fit(image, long_side), (width, height), fixed)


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
        return Fitted(picture, views_for(self.runtime.card, self.runtime.input_size, picture.image))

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

    def _predict(self, batch: Sequence[Fitted]) -> list[Prediction]:
        least = torch.tensor([self.thresholds[name] for name in self.classes])
        # Merging changes scores, so with several views the thresholds come after it, as in validation.
        floor = least.clamp(max=MIN_SCORE) if self.runtime.card.views.differences() else least

        def network(images: Tensor) -> tuple[Tensor, Tensor]:
            boxes, scores = self.runtime(images)
            # Before the limit, so that one class's rejects do not crowd out another's detections.
            return boxes, scores * (scores >= floor.to(scores.device))

        inputs = gathered(dict(enumerate(fitted.views for fitted in batch)), self.batch_size)
        found = detect_frames(network, self.runtime.head, inputs, self.runtime.card.detection_cap, 0)
        return [self._reported(found[number], least, fitted.picture) for number, fitted in enumerate(batch)]

    def _reported(self, found: Detections, least: Tensor, picture: Picture) -> Prediction:
        is_visible = area(found.boxes) > 0  # not wholly in the padding
        boxes, scores, labels = (
            values[is_visible & (found.scores >= least[found.labels])] for values in found
        )
        return Prediction(boxes.numpy(), scores.numpy(), labels.numpy(), self.classes, picture)


def _raise(error: OpenwaterError) -> None:
    raise error
