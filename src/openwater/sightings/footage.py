"""Finding the footage of a search again. Where it is gone, predict's annotated copies stand in for it."""

from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from openwater.data.images import read_image
from openwater.errors import OpenwaterError
from openwater.inference.annotated_names import ANNOTATED, LIVE_VIDEO, picture_name, video_names
from openwater.inference.source_list import SourceFile
from openwater.inference.sources import Kind, Source
from openwater.inference.video.reader import Video
from openwater.sightings.camera_motion import Size
from openwater.sightings.positions import NoPosition
from openwater.sightings.search import BOX, Search, name_some

NO_FOOTAGE = NoPosition("The footage was not found. Give its place as source=PATH.")


class Recording:
    """A video that is read once, from its start."""

    def __init__(self, path: Path, is_annotated: bool) -> None:
        self.path, self.is_annotated = path, is_annotated
        self.video = Video(Source(path.name, path, Kind.VIDEO))
        read = self.video.capture.get
        self.size: Size = int(read(cv2.CAP_PROP_FRAME_WIDTH)), int(read(cv2.CAP_PROP_FRAME_HEIGHT))
        self.numbers: list[int] | None = None  # of the original's frames, if this has only some of them

    def frames(self) -> Generator[tuple[int, float], None, None]:
        """The number and seconds of each frame. Damage, which predict has reported, is passed over."""
        with closing(self.video), suppress(OpenwaterError):
            for number, seconds in self.video.grab_frames(len(self.numbers) if self.numbers else None):
                yield self.numbers[number] if self.numbers else number, seconds

    def image(self) -> np.ndarray | None:
        """Of the frame that `frames` has come to."""
        with suppress(OpenwaterError):
            return self.video.convert()
        return None


class Footage:
    def __init__(self, search: Search, source: Path | None) -> None:
        """`source` is where the footage lies now, if that is not where it was searched."""
        self.search, self.source = search, source
        files = search.sources.files
        self.is_remote = search.live_frames is not None or any("://" in file.file_name for file in files)
        self.originals: dict[str, Path] = {}
        self.others: list[str] = []  # files that are there, but are not the ones that were searched
        for file in files:
            if (path := self._path_of(file)) and path.is_file():
                if file.bytes in (None, path.stat().st_size):
                    self.originals[file.file_name] = path
                else:
                    self.others.append(file.file_name)
        self.missing = [name for name in search.detections if name not in self.originals]
        if source and search.live_frames is not None:
            raise OpenwaterError(
                "source is for files that have moved, and this search was live. Leave it out."
            )
        if source and files and not self.originals:
            cause = "has another size than when it was searched" if self.others else "is not there"
            name = (self.others or [files[0].file_name])[0]
            raise OpenwaterError(f"source={source} is not the footage of this search: {name} {cause}.")
        videos = [file.file_name for file in files if file.is_video]
        self.copies = video_names(videos, [file.file_name for file in files])

    def _path_of(self, file: SourceFile) -> Path | None:
        if self.source and self.source.is_file():  # a lone file may have been renamed too
            is_it = len(self.search.sources.files) == 1 and self._was_alone(file)
            return self.source if is_it or PurePosixPath(file.file_name).name == self.source.name else None
        folder = self.source or self.search.sources.folder
        return Path(folder, file.file_name) if folder else None

    def _was_alone(self, file: SourceFile) -> bool:
        """Without a size to compare, only its kind can show that a file of another name is the wrong one."""
        assert self.source
        suffix = PurePosixPath(file.file_name).suffix.lower()
        return self.is_remote or file.bytes is not None or suffix == self.source.suffix.lower()

    def folders(self) -> list[Path]:
        """That hold the footage. The folder of a lone file is not one of them."""
        folder = self.source or self.search.sources.folder
        return [Path(folder).resolve()] if folder and len(self.search.sources.files) > 1 else []

    def notes(self) -> list[str]:
        if not self.missing or self.search.live_frames is not None:
            return []
        place = self.source or self.search.sources.folder
        lack = f"The footage is not in {place}" if place else "The search did not record where its footage is"
        changed = [name for name in self.others if name in self.search.detections]
        others = (
            f" These files there are not the ones that were searched: {name_some(changed)}."
            if changed
            else ""
        )
        return [
            f"{lack}, so there are no positions or clean close-ups for {name_some(self.missing)}."
            f"{others} Give its place as source=PATH."
        ]

    def open_video(self, name: str) -> Recording | None:
        copy = self.search.folder / ANNOTATED / (LIVE_VIDEO if self.is_remote else self.copies[name])
        try:
            recording = Recording(self.originals.get(name, copy), is_annotated=name not in self.originals)
        except OpenwaterError:
            return None
        if recording.is_annotated:
            return self._aligned(recording, name)
        self.check_size(name, recording.size)
        return recording

    def check_size(self, name: str, size: Size) -> None:
        """The only check there is of a search that did not record its files."""
        if not self._holds_boxes(name, size):
            raise OpenwaterError(
                f"{self.originals[name]} is not the footage of this search: its detections lie outside its "
                f"{size[0]}×{size[1]} pixels. Give the originals as source=PATH."
            )

    def _holds_boxes(self, name: str, size: Size) -> bool:
        boxes = self.search.detections[name][:, BOX]
        return bool(((boxes[:, :2] + boxes[:, 2:]) / 2 <= 1.02 * np.array(size)).all())

    def _aligned(self, copy: Recording, name: str) -> Recording | None:
        """A copy has only the searched frames, and is of use only if it is certain which those are."""
        result, live_frames = self.search.result, self.search.live_frames
        if live_frames is not None:
            copy.numbers = live_frames[:, 0].astype(int).tolist()
            is_whole = 0 <= sum(1 for _ in Recording(copy.path, True).frames()) - len(live_frames) <= 1
        else:
            is_lost = (
                one["file_name"] == name and "lost_seconds" in one for one in result.get("unsearched", [])
            )
            is_whole = not result.get("frames_per_second") and not any(is_lost)
        if is_whole and self._holds_boxes(name, copy.size):  # a stream may have come back at another size
            return copy
        copy.video.close()
        return None

    def read_photo(self, name: str, page: int | None) -> tuple[np.ndarray | None, bool]:
        """The picture, and whether it is an annotated copy."""
        with suppress(OpenwaterError):
            if name in self.originals:
                return read_image(self.originals[name], (page or 1) - 1), False
            return read_image(self.search.folder / ANNOTATED / picture_name(name, page)), True
        return None, False
