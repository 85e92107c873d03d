"""Where pictures come from: image files, folders, videos, cameras and streams."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np

from openwater.data.images import IMAGE_SUFFIXES, Jpeg, page_count
from openwater.errors import OpenwaterError, without_credentials


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


PICTURE_SUFFIXES = IMAGE_SUFFIXES | _suffixes("apng avif gif jp2 jpe mpo pbm pgm pnm ppm")
VIDEO_SUFFIXES = _suffixes(
    "264 265 3g2 3gp asf avi dav divx dv f4v flv h264 h265 hevc insv ivf m1v m2t m2ts m2v m4v mjpeg mjpg mkv "
    "mov mp4 mpeg mpg mts mxf nut ogv qt rm rmvb tod ts vob webm wmv y4m"
)
# Many raw files are TIFFs whose first picture is a thumbnail, so they must not be tried as pictures.
UNREADABLE_PICTURE_SUFFIXES = _suffixes(
    "3fr arw cr2 cr3 crw dcr dds dng ecw eip erf exr fff fits gpr heic heif hif iiq j2c j2k jpf jpx jxl jxr "
    "k25 kdc mef mos mrw nef nitf nrw ntf orf pcx pef pfm psb psd qoi raf raw rw2 rwl sid sr2 srf srw tga x3f"
)
UNREADABLE_SUFFIXES = UNREADABLE_PICTURE_SUFFIXES | _suffixes("360 ari braw crm csq hdr heics nev r3d seq")
PREVIEW_SUFFIXES = _suffixes("lrf lrv scr thm")  # small copies that cameras keep beside a video


class Kind(Enum):
    IMAGE = auto()
    VIDEO = auto()
    PASSED_OVER = auto()


# For files whose names say nothing, such as those recovered from a card.
SIGNATURES = {
    rb"\xff\xd8\xff|\x89PNG": Kind.IMAGE,
    rb"II\*\0|MM\0\*|.{4}ftyp(hei|mif1|crx)": Kind.PASSED_OVER,
    rb".{4}ftyp(?!M4[ABP])|\x1a\x45\xdf\xa3|RIFF.{4}AVI ": Kind.VIDEO,
}


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray | Jpeg
    source: str = ""  # a file's name within its folder, or a stream's address without credentials
    frame: int | None = None  # from 0, in a video; lost and dropped frames leave gaps
    seconds: float | None = None  # into a recording
    time: datetime | None = None  # when a live frame arrived
    page: int | None = None  # from 1, in a file of several pictures

    @cached_property
    def image(self) -> np.ndarray:
        """(H, W, 3) RGB bytes. A JPEG that was searched at half size is only now decoded in full."""
        return self.pixels.decode() if isinstance(self.pixels, Jpeg) else self.pixels

    @property
    def decoded_bytes(self) -> int:
        return 3 * math.prod(self.pixels.size) if isinstance(self.pixels, Jpeg) else self.pixels.nbytes


@dataclass(frozen=True, repr=False)
class Source:
    name: str  # safe to show
    location: Path | str | int  # a file, a URL or a camera's number
    kind: Kind = Kind.IMAGE
    page: int | None = None  # from 1, in a file of several pictures
    reason: str = ""  # for which it is passed over
    twin: str | None = None  # the name of a readable file that shows the same

    def __str__(self) -> str:
        return str(self.location) if isinstance(self.location, Path) else self.name


class Unsearched(OpenwaterError):
    """A file, or a part of one, that was not searched. Spans are in seconds."""

    def __init__(
        self,
        message: str,
        file_name: str = "",
        position: int | None = None,  # a page or a frame, if only that is meant
        lost: Sequence[tuple[float, float]] = (),
        smeared: Sequence[tuple[float, float]] = (),
    ) -> None:
        super().__init__(message)
        self.file_name, self.position, self.lost, self.smeared = file_name, position, lost, smeared


OnError = Callable[[Unsearched], None]


def find_sources(source: str | Path | int) -> list[Source]:
    """A folder gives all media in it or below it, readable or not, by name. Hidden files are left out."""
    text = str(source)
    if re.match(r"[A-Za-z][\w+.-]+://", text):
        return [Source(without_credentials(text), text, Kind.VIDEO)]
    path = Path(text).expanduser()
    if path.is_file():
        return [_classify(path.name, path) or Source(path.name, path, Kind.VIDEO)]
    camera = re.fullmatch(r"(?:/dev/video)?(\d{1,3})", text)
    if camera and (isinstance(source, int) or not path.is_dir()):
        return [Source(f"camera {camera[1]}", int(camera[1]), Kind.VIDEO)]
    if not path.is_dir():
        shown = "that address" if "@" in text else path  # a URL without its scheme may hold a password
        raise OpenwaterError(f"There is no file or folder at {shown}. A stream's URL starts like rtsp://.")
    if not (sources := sorted(_walk(path), key=lambda one: PurePosixPath(one.name))):
        raise OpenwaterError(f"There is no image or video in {path}.")
    return _pair_twins(sources)


def _walk(root: Path) -> Iterator[Source]:
    failures: list[OSError] = []
    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=failures.append, followlinks=True):
        seen.add(Path(folder).resolve())
        visible = (name for name in sorted(subfolders) if not _is_hidden(name))
        subfolders[:] = [name for name in visible if Path(folder, name).resolve() not in seen]
        for file in (Path(folder, name) for name in names if not _is_hidden(name)):
            if source := _classify(file.relative_to(root).as_posix(), file):
                yield source
    for error in failures:
        path, reason = Path(error.filename), f"the folder cannot be listed ({error.strerror})"
        yield Source(path.relative_to(root).as_posix(), path, Kind.PASSED_OVER, reason=reason)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("System Volume Information", "$RECYCLE.BIN", "lost+found")


def _classify(name: str, file: Path) -> Source | None:
    """None for a file that holds no pictures."""
    suffix = file.suffix.lower()
    kind: Kind | None
    if suffix in PICTURE_SUFFIXES:
        kind = Kind.IMAGE
    elif suffix in VIDEO_SUFFIXES:
        kind = Kind.VIDEO
    elif suffix in UNREADABLE_SUFFIXES:
        kind = Kind.PASSED_OVER
    else:
        try:
            kind = _kind_by_content(file)
        except OSError as error:  # it may be a link to a folder on a card that is gone
            return Source(name, file, Kind.PASSED_OVER, reason=str(error.strerror))
    if kind is Kind.PASSED_OVER:
        advice = "Convert it to JPEG, PNG, TIFF or MP4"
        return Source(name, file, kind, reason=f"openwater does not read {suffix or 'such'} files. {advice}")
    return Source(name, file, kind) if kind else None


def _kind_by_content(file: Path) -> Kind | None:
    if not file.stat().st_size or file.suffix.lower() == ".ovr":  # a pipe has no size; .ovr holds overviews
        return None
    with file.open("rb") as opened:
        start = opened.read(12)
    return next((kind for pattern, kind in SIGNATURES.items() if re.match(pattern, start, re.S)), None)


def _pair_twins(sources: list[Source]) -> list[Source]:
    """A raw photo stands beside its JPEG, and a preview beside its video."""

    def split(source: Source) -> tuple[str, str]:
        stem, _, suffix = source.name.casefold().rpartition(".")
        return stem, f".{suffix}"

    originals = {
        (split(one)[0], one.kind): one.name for one in sources if split(one)[1] not in PREVIEW_SUFFIXES
    }
    paired = []
    for source in sources:
        stem, suffix = split(source)
        if suffix in UNREADABLE_PICTURE_SUFFIXES:
            source = replace(source, twin=originals.get((stem, Kind.IMAGE)))
        elif suffix in PREVIEW_SUFFIXES and (twin := originals.get((stem, Kind.VIDEO))):
            source = replace(source, kind=Kind.PASSED_OVER, reason="it is only a preview", twin=twin)
        paired.append(source)
    return paired


def split_pages(images: Iterable[Source], on_error: OnError) -> Iterator[Source]:
    for source in images:
        try:
            count = page_count(Path(str(source.location)))
        except OpenwaterError as error:
            on_error(Unsearched(str(error), source.name))
        else:
            yield from [source] if count == 1 else (replace(source, page=n + 1) for n in range(count))


def report_passed_over(sources: Iterable[Source], failed: Collection[str], on_error: OnError) -> list[str]:
    """Returns a note for each file whose twin was searched in its place. The others are errors."""
    notes = []
    for source in sources:
        if source.twin and source.twin not in failed:
            notes.append(f"{source.name} was left out, since its twin {source.twin} was searched.")
        elif source.kind is Kind.PASSED_OVER:
            on_error(Unsearched(f"Cannot read {source}: {source.reason}.", source.name))
    return notes
