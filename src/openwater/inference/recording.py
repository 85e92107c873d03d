"""Writing predictions as they come, in flat memory: records, annotated pictures and videos."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2

from openwater.data.images import encode_image
from openwater.errors import OpenwaterError
from openwater.files import write_file
from openwater.inference.prediction import Prediction
from openwater.inference.prefetch import ahead


class RecordList:
    """A COCO results file that names its images and classes, so that `evaluate` can score it."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.separator = file, b"\n"
        file.write(b"[")

    def add(self, prediction: Prediction) -> None:
        picture = prediction.picture
        place: dict[str, object] = {"file_name": picture.source}
        if picture.frame is not None:
            place |= {"frame": picture.frame, "seconds": round(picture.seconds or 0, 3)}
        for record in prediction.records():
            self.file.write(self.separator + json.dumps(place | record).encode())
            self.separator = b",\n"

    def finish(self) -> None:
        self.file.write(b"\n]\n")


class RecordLines:
    """A line for each live frame, empty ones too, on disk at once for whoever follows the file."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def add(self, prediction: Prediction) -> None:
        picture = prediction.picture
        assert picture.time
        line = {"time": picture.time.isoformat(timespec="milliseconds"), "frame": picture.frame}
        self.file.write(json.dumps(line | {"detections": prediction.records()}).encode() + b"\n")
        self.file.flush()


def with_pictures(predictions: Iterable[Prediction], folder: Path) -> Iterator[Prediction]:
    """Passes each on once its annotated picture is written, under the name that it has in its source."""

    def write(prediction: Prediction) -> Prediction:
        path = folder / prediction.picture.source
        suffix = path.suffix.lower().replace("jfif", "jpg")
        write_file(path, encode_image(prediction.annotated(), suffix))
        return prediction

    return ahead(write, predictions)


def with_video(predictions: Iterable[Prediction], path: Path, fps: float) -> Iterator[Prediction]:
    """Passes each on once it is a frame of the video, which is playable however this ends."""
    with ExitStack() as stack:
        writer = None
        for prediction in predictions:
            if writer is None:
                height, width = prediction.picture.image.shape[:2]
                writer = stack.enter_context(_video_writer(path, fps, (width, height)))
            frame = cv2.cvtColor(prediction.annotated(), cv2.COLOR_RGB2BGR)
            if frame.shape[:2] != (height, width):  # a stream may come back at another size
                frame = cv2.resize(frame, (width, height))
            writer.write(frame)
            yield prediction


@contextmanager
def _video_writer(path: Path, fps: float, size: tuple[int, int]) -> Iterator[cv2.VideoWriter]:
    path.parent.mkdir(parents=True, exist_ok=True)
    # MPEG-4 counts time in 16 bits, which a rate such as 119.880119 would overflow.
    rate = round(fps, 2 if fps < 600 else 0)
    writer = cv2.VideoWriter(
        str(path.absolute()), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), rate, size
    )
    try:
        if not writer.isOpened():
            raise OpenwaterError(f"Cannot write the video {path}. Add draw=false to do without it.")
        yield writer
    finally:
        writer.release()
