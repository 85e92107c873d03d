"""Detecting objects in pictures with any model: what `openwater.load` gives and `predict` runs."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import overload

import numpy as np

from openwater.data.images import read_image
from openwater.errors import OpenwaterError
from openwater.inference import feeds
from openwater.inference.prediction import Prediction
from openwater.inference.prefetch import ahead, side_by_side
from openwater.inference.runtimes import Runtime
from openwater.inference.search import Fitted, fit_picture, search
from openwater.inference.sources import Picture, Source, Video, find_sources

Image = str | Path | np.ndarray
OnError = Callable[[OpenwaterError], None]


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
        return fit_picture(self.runtime, picture)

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
        return search(self.runtime, self.thresholds, self.batch_size, batch)


def _raise(error: OpenwaterError) -> None:
    raise error
