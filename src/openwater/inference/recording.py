"""Writing predictions as they come, in flat memory: records, annotated pictures and videos.

Each growing file is valid after every addition, so a crash or a full disk costs only the last one.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np

from openwater.errors import OpenwaterError
from openwater.files import PARTIAL_SUFFIX, write_file
from openwater.inference.annotated_names import picture_name
from openwater.inference.prediction import Prediction
from openwater.inference.prefetch import prefetch_map
from openwater.inference.video.mp4 import Clip, frame_size, whole_fragments

FRAGMENT_FRAMES = 24  # two of the encoder's groups of pictures, so fragments cost no further key frames
STRIP_ROWS = 64


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OpenwaterError(f"Cannot write {path}: {error.strerror or error}.") from error


class GrowingFile:
    """Goes on from the first `size` bytes at `path`. An addition is whole or absent; `ending` follows it."""

    def __init__(self, path: Path, size: int = 0, ending: bytes = b"") -> None:
        self.path, self.size, self.ending = path, size, ending
        with _writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            self.file = path.open("r+b", buffering=0)
            self._close_off()

    def append(self, content: bytes) -> None:
        with _writing(self.path):
            try:
                self.file.seek(self.size)
                rest = memoryview(content + self.ending)
                while rest:
                    rest = rest[self.file.write(rest) :]
                self.size += len(content)
            except BaseException:
                with suppress(OSError):
                    self._close_off()
                raise

    def _close_off(self) -> None:
        self.file.seek(self.size)
        self.file.write(self.ending)
        self.file.truncate()

    def sync(self) -> None:
        with _writing(self.path):
            os.fsync(self.file.fileno())

    def close(self) -> None:
        self.file.close()


class RecordList(GrowingFile):
    """A COCO results file that names its images and classes, so that `evaluate` can score it."""

    def __init__(self, path: Path, size: int = 0) -> None:
        super().__init__(path, size, b"\n]\n")
        if not size:
            self.append(b"[")

    def add(self, prediction: Prediction) -> None:
        picture = prediction.picture
        place: dict[str, object] = {"file_name": picture.source}
        if picture.page is not None:
            place["page"] = picture.page
        if picture.frame is not None:
            place |= {"frame": picture.frame, "seconds": round(picture.seconds or 0, 3)}
        if entries := ",\n".join(json.dumps(place | record) for record in prediction.records()):
            self.append((b",\n" if self.size > 1 else b"\n") + entries.encode())


class RecordLines(GrowingFile):
    """A line for each live frame, empty ones too, on disk at once for whoever follows the file."""

    def add(self, prediction: Prediction) -> None:
        picture = prediction.picture
        assert picture.time
        line = {"time": picture.time.isoformat(timespec="milliseconds"), "frame": picture.frame}
        self.append(json.dumps(line | {"detections": prediction.records()}).encode() + b"\n")


def with_pictures(predictions: Iterable[Prediction], folder: Path) -> Iterator[Prediction]:
    """Passes each on once its annotated picture is written, under the name that it has in its source."""

    def write(prediction: Prediction) -> Prediction:
        name = picture_name(prediction.picture.source, prediction.picture.page)
        suffix = Path(name).suffix.lower().replace("jfif", "jpg")
        is_encoded, content = cv2.imencode(suffix, _draw_bgr(prediction))
        if not is_encoded:
            raise OpenwaterError(f"Cannot encode {folder / name}. Add draw=false to do without it.")
        write_file(folder / name, content.data)
        return prediction

    return prefetch_map(write, predictions, bytes_of=lambda prediction: prediction.picture.image.nbytes)


def _draw_bgr(prediction: Prediction) -> np.ndarray:
    """Spoils the prediction's picture, to save two copies of it."""
    canvas = prediction.annotated(in_place=True)
    for top in range(0, len(canvas), STRIP_ROWS):  # OpenCV copies whatever it converts in place
        strip = canvas[top : top + STRIP_ROWS]
        cv2.cvtColor(strip, cv2.COLOR_RGB2BGR, strip)
    return canvas


class AnnotatedVideo:
    """A fragmented MP4, which keeps the whole fragments in the first `size` bytes of any file at `path`.

    OpenCV's own MP4 plays only once it is closed, and its writer reports no failure. So it encodes a short
    clip at a time, which is checked and appended. It gets a `share` of the frames of a video at `fps`, and
    lasts as long as that.
    """

    def __init__(self, path: Path, fps: float, size: int = 0, share: float = 1) -> None:
        self.stretch = 1 / share
        self.path, self.clip_path = path, path.with_name(f".clip{PARTIAL_SUFFIX}.mp4")
        # MPEG-4 counts time in 16 bits, which a rate such as 119.880119 would overflow.
        self.fps = round(fps, 2 if fps < 600 else 0)
        self.encoder: cv2.VideoWriter | None = None
        self.frames = self.pending_frames = 0
        self.frame_size: tuple[int, int] | None = None
        if size:
            with _writing(path), path.open("rb") as file:
                size, self.frames = whole_fragments(file, size)
                self.frame_size = frame_size(file) if size else None
        self.file = GrowingFile(path, size)

    def add(self, prediction: Prediction) -> None:
        frame = _draw_bgr(prediction)
        height, width = (side // 2 * 2 for side in frame.shape[:2])  # the encoder's sides are even
        frame, self.frame_size = frame[:height, :width], self.frame_size or (width, height)
        if (width, height) != self.frame_size:  # a stream may come back at another size
            frame = cv2.resize(frame, self.frame_size)
        if self.encoder is None:
            address, codec = str(self.clip_path.absolute()), cv2.VideoWriter.fourcc(*"mp4v")
            self.encoder = cv2.VideoWriter(address, cv2.CAP_FFMPEG, codec, self.fps, self.frame_size)
            if not self.encoder.isOpened():
                raise OpenwaterError(f"Cannot write the video {self.path}. Add draw=false to do without it.")
        try:
            self.encoder.write(frame)
        finally:  # Ctrl-C strikes as the call returns
            self.pending_frames += 1
        if self.pending_frames == FRAGMENT_FRAMES:
            self.flush()

    def flush(self) -> None:
        if self.encoder is None:
            return
        self.encoder.release()
        frames, self.pending_frames, self.encoder = self.pending_frames, 0, None
        with _writing(self.path):
            content = self.clip_path.read_bytes() if frames else b""
            self.clip_path.unlink(missing_ok=True)
        if not frames:
            return
        if not (clip := Clip(content, self.stretch)).holds(frames):
            raise OpenwaterError(
                f"Cannot write the video {self.path}: frames went missing. Is the disk full?"
            )
        self.file.append((b"" if self.frames else clip.header()) + clip.fragment(self.frames))
        self.frames += frames

    def close(self) -> None:
        try:
            self.flush()
            self.file.sync()
        finally:
            self.file.close()
            if not self.frames:
                self.path.unlink(missing_ok=True)
