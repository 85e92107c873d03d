"""Detecting objects in pictures with any model: what `openwater.load` gives and `predict` runs."""

import logging
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import copy
from itertools import groupby, islice
from pathlib import Path
from typing import overload

import numpy as np

from openwater.data.classes import ClassMap, map_classes
from openwater.data.images import Jpeg, read_header, read_image, read_jpeg
from openwater.errors import OpenwaterError
from openwater.inference.prediction import Prediction
from openwater.inference.prefetch import MOST_BYTES, parallel_map, prefetch_map
from openwater.inference.runtimes import Runtime
from openwater.inference.search import Fitted, fit_picture, search
from openwater.inference.sources import (
    Kind,
    OnError,
    Picture,
    Source,
    Unsearched,
    find_sources,
    report_passed_over,
    split_pages,
)
from openwater.inference.video import feeds
from openwater.inference.video.reader import Video
from openwater.inference.video.thinning import Thinning

log = logging.getLogger(__name__)

Image = str | Path | np.ndarray


class Predictor:
    def __init__(
        self,
        runtime: Runtime,
        thresholds: Mapping[str, float],
        batch_size: int | None = None,
        class_map: ClassMap | None = None,
    ) -> None:
        self.runtime, self.class_map = runtime, class_map or map_classes(runtime.card.classes, None)
        self.classes, self.thresholds = self.class_map.names, dict(thresholds)
        self.batch_size = 1 if runtime.input_size else batch_size or runtime.batch_size

    @overload
    def __call__(self, images: Image) -> Prediction: ...  # type: ignore[overload-overlap]

    @overload
    def __call__(self, images: Sequence[Image]) -> list[Prediction]: ...

    def __call__(self, images: Image | Sequence[Image]) -> Prediction | list[Prediction]:
        """Of an image file or (H, W, 3) RGB bytes, or of each in a list."""
        if isinstance(images, str | Path | np.ndarray):
            return self._predict([self.prepare(images)])[0]
        pictures = prefetch_map(self.prepare, images, bytes_of=_decoded_bytes)
        return list(_without_errors(self._outcomes(pictures), None))

    def stream(
        self,
        source: str | Path | int,
        on_error: OnError | None = None,
        give_up_after: float | None = None,
        frames_per_second: float | None = None,
    ) -> Generator[Prediction, None, None]:
        """A prediction for each picture of an image, folder, video, camera or stream, in flat memory.

        Whatever is not searched raises, unless `on_error` is there to receive it. A damaged video does so
        after all of its frames that decode, and media of a kind that cannot be read after everything else.
        With `frames_per_second`, only so many frames of each second of video are searched.
        """
        thinning = Thinning(frames_per_second)  # refuses a bad rate before any picture is searched
        sources, failed = find_sources(source), set()

        def report(error: Unsearched) -> None:
            failed.add(error.file_name)
            (on_error or _raise)(error)

        for kind, group in groupby(sources, lambda one: one.kind):
            if kind is Kind.IMAGE:
                yield from self.over_images(split_pages(group, report), report)
            elif kind is Kind.VIDEO:
                for one in group:
                    try:
                        video = Video(one)
                    except Unsearched as error:
                        report(error)
                    else:
                        yield from self.over_video(video, report, give_up_after, thinning=copy(thinning))
        for note in report_passed_over(sources, failed, report):
            log.info(note)

    def over_images(
        self, sources: Iterable[Source], on_error: OnError | None = None, will_draw: bool = False
    ) -> Iterator[Prediction]:
        """One picture of each source: the page that it names, or its first."""

        def read(source: Source) -> Fitted | Unsearched:
            try:
                path, page = Path(str(source.location)), (source.page or 1) - 1
                image = read_image(path, page) if page or will_draw else self._read(path)
                return self._fit(Picture(image, source.name, page=source.page))
            except OpenwaterError as error:
                return Unsearched(str(error), source.name, source.page)

        pictures = prefetch_map(read, sources, bytes_of=lambda source: _decoded_bytes(str(source.location)))
        return _without_errors(self._outcomes(_without_errors(pictures, on_error)), on_error)

    def over_video(
        self,
        video: Video,
        on_error: OnError | None = None,
        give_up_after: float | None = None,
        first: int = 0,
        most: int | None = None,
        thinning: Thinning | None = None,
    ) -> Generator[Prediction, None, None]:
        """Up to `most` frames. A recording skips those before `first`; a live source counts from it."""
        outcomes: Iterator[Prediction | Unsearched]
        if video.is_live:
            with closing(feeds.live(video, give_up_after, first, thinning)) as pictures:
                outcomes = (self._attempt([self._fit(picture)])[0] for picture in islice(pictures, most))
                yield from _without_errors(_until_error(outcomes), on_error)
        else:
            with closing(feeds.recorded(video, self._fit, first, most, thinning)) as frames:
                yield from _without_errors(_until_error(self._outcomes(frames)), on_error)

    def prepare(self, image: Image) -> Fitted:
        if not isinstance(image, np.ndarray):
            return self._fit(Picture(self._read(Path(image)), str(image)))
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
            raise OpenwaterError(
                f"An image is (height, width, 3) RGB uint8, not {image.shape} {image.dtype}."
            )
        return self._fit(Picture(image))

    def _read(self, path: Path) -> np.ndarray | Jpeg:
        """A halved JPEG's pixels differ about as much as half precision rounds them. fp32 stays exact."""
        jpeg = None if self.runtime.precision == "fp32" else read_jpeg(path)
        return jpeg if jpeg and self.runtime.framing.needs_only_half(jpeg.size) else read_image(path)

    def _fit(self, picture: Picture) -> Fitted:
        return fit_picture(self.runtime, picture)

    def _outcomes(self, pictures: Iterable[Fitted]) -> Generator[Prediction | Unsearched, None, None]:
        batches = self._batches(pictures)
        if self.runtime.device.type == "cpu":
            results = parallel_map(self._attempt, batches, _batch_bytes)
        else:
            results = map(self._attempt, batches)
        for outcomes in results:
            while outcomes:
                yield outcomes.pop(0)

    def _batches(self, pictures: Iterable[Fitted]) -> Iterator[list[Fitted]]:
        batch: list[Fitted] = []
        try:
            for fitted in pictures:
                batch.append(fitted)
                del fitted  # a very large picture must be gone before the next is decoded
                if len(batch) == self.batch_size or _batch_bytes(batch) >= MOST_BYTES:
                    yield batch
                    batch = []
        except OpenwaterError:  # what was read before the damage still counts
            yield batch
            raise
        yield batch

    def _attempt(self, batch: Sequence[Fitted]) -> list[Prediction | Unsearched]:
        """A picture that cannot be searched does not take the rest of its batch with it."""
        try:
            return list(self._predict(batch))
        except OpenwaterError as error:
            if len(batch) > 1:
                return [self._attempt([fitted])[0] for fitted in batch]
            picture = batch[0].picture
            return [Unsearched(str(error), picture.source, picture.page or picture.frame)]

    def _predict(self, batch: Sequence[Fitted]) -> list[Prediction]:
        return search(self.runtime, self.class_map, self.thresholds, self.batch_size, batch)


def _decoded_bytes(image: Image) -> int:
    if isinstance(image, np.ndarray):
        return 0  # it is in memory already
    try:
        header = read_header(Path(image))
    except OpenwaterError:  # reading it will say why
        return 0
    return 3 * header.width * header.height


def _batch_bytes(batch: Sequence[Fitted]) -> int:
    return sum(fitted.picture.decoded_bytes for fitted in batch)


def _until_error[Item](items: Iterable[Item]) -> Iterator[Item | Unsearched]:
    try:
        yield from items
    except Unsearched as error:
        yield error


def _without_errors[Item](outcomes: Iterable[Item | Unsearched], on_error: OnError | None) -> Iterator[Item]:
    for outcome in outcomes:
        if isinstance(outcome, Unsearched):
            (on_error or _raise)(outcome)
        else:
            yield outcome
        del outcome


def _raise(error: OpenwaterError) -> None:
    raise error
