"""Decoding and resizing, shared by training, validation and prediction. Images are (H, W, 3) RGB bytes."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, MpoImagePlugin

from openwater.data.decoding import jpeg, tiff
from openwater.data.decoding.faults import Damaged, Unsupported
from openwater.data.decoding.other_formats import decode_animated, decode_still
from openwater.errors import OpenwaterError

GREY = 114
IMAGE_SUFFIXES = frozenset((".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"))
MAX_PIXELS = 500_000_000
TOO_LARGE = f"it has over {MAX_PIXELS // 10**6} megapixels, the limit. Cut it into tiles"

Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is below the frames of survey cameras
# Pillow's remarks on a camera's metadata. `catch_warnings` would not do, as threads decode at once.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")


class Header(NamedTuple):
    width: int  # after any EXIF rotation, as `read_image` gives it
    height: int
    orientation: int  # EXIF's: 1 is upright, and 5 to 8 swap the sides


def read_header(path: Path, page: int = 0) -> Header:
    """An image's size, without decoding it."""
    with _naming_faults(path, page):
        is_tiff = _signature(path) in tiff.SIGNATURES
        width, height, orientation = tiff.read_header(path, page) if is_tiff else _pillow_header(path)
        if width * height > MAX_PIXELS:
            raise Image.DecompressionBombError
    if not isinstance(orientation, int) or not 1 < orientation < 9:
        return Header(width, height, 1)
    return (
        Header(height, width, int(orientation))
        if orientation > 4
        else Header(width, height, int(orientation))
    )


def page_count(path: Path) -> int:
    """How many pictures a file holds. A TIFF's overviews and masks, and a JPEG's previews, do not count."""
    with _naming_faults(path):
        if _signature(path) in tiff.SIGNATURES:
            return tiff.page_count(path)
        _pillow_header(path)  # names a type that we refuse
        with Image.open(path) as image:
            if isinstance(image, MpoImagePlugin.MpoImageFile):
                return len(_view_offsets(image))
            return int(getattr(image, "n_frames", 1))


def read_image(path: Path, page: int = 0) -> np.ndarray:
    """Decode one page of a file, turned upright as its EXIF tag says. Damage is an error, never garbage."""
    header = read_header(path, page)  # refuses an oversized image before it takes the memory
    with _naming_faults(path, page):
        return _upright(_decode(path, page), header.orientation)


@dataclass(frozen=True)
class Jpeg:
    """A file's content, to be decoded as `read_image` does or, in a quarter less time, at half the size."""

    path: Path
    content: bytes = field(repr=False)
    header: Header

    @property
    def size(self) -> tuple[int, int]:
        return self.header.width, self.header.height

    def decode(self, halved: bool = False) -> np.ndarray:
        with _naming_faults(self.path):
            return _upright(jpeg.decode_jpeg(self.content, halved=halved), self.header.orientation)


def read_jpeg(path: Path) -> Jpeg | None:
    """None for a file of another format."""
    with _naming_faults(path):
        if not _signature(path).startswith(jpeg.START):
            return None
        header = read_header(path)  # refuses an oversized image before it takes the memory
        return Jpeg(path, path.read_bytes(), header)


def read_preview(path: Path) -> np.ndarray:
    """A grey copy, at an eighth of the size if the image is large, which JPEG decodes much faster."""
    width, height, orientation = read_header(path)
    is_large = min(width, height) >= 512
    with _naming_faults(path):
        if _signature(path).startswith(jpeg.START):
            return _upright(
                jpeg.decode_jpeg(path.read_bytes(), grey=True, reduced=is_large)[..., 0], orientation
            )
        grey = cv2.cvtColor(_decode(path, 0), cv2.COLOR_RGB2GRAY)
    if is_large:
        grey = cv2.resize(
            grey, (grey.shape[1] // 8, grey.shape[0] // 8), interpolation=cv2.INTER_LINEAR_EXACT
        )
    return _upright(grey, orientation)


@contextmanager
def _naming_faults(path: Path, page: int = 0) -> Iterator[None]:
    cannot = f"Cannot read page {page + 1} of the image {path}" if page else f"Cannot read the image {path}"
    try:
        yield
    except (Damaged, Unsupported) as error:
        raise OpenwaterError(f"{cannot}: {error}.") from error
    except Image.DecompressionBombError as error:
        raise OpenwaterError(f"{cannot}: {TOO_LARGE}.") from error
    except (OSError, ValueError, SyntaxError, EOFError, struct.error, cv2.error) as error:
        # Pillow reports damage as an OSError too, but only the system's have a `strerror`.
        raise OpenwaterError(f"{cannot}: {getattr(error, 'strerror', None) or Damaged()}.") from error


def _signature(path: Path) -> bytes:
    """A file's content decides its format, whatever its name says."""
    with path.open("rb") as file:
        return file.read(4)


def _pillow_header(path: Path) -> tuple[int, int, object]:
    try:
        image = Image.open(path)
    except Image.UnidentifiedImageError:
        if _signature(path).startswith(jpeg.START):
            jpeg.check_precision(path.read_bytes())
        raise
    with image:
        exif = Image.Exif()  # getexif() would decode a PNG, and would heed XMP, which most viewers do not
        with suppress(SyntaxError, struct.error):  # damaged EXIF harms no pixel
            exif.load(image.info.get("exif", b""))
        return *image.size, exif.get(ExifTags.Base.Orientation)


def _view_offsets(image: MpoImagePlugin.MpoImageFile) -> list[int]:
    """Where a JPEG's further views start, as of a stereo camera. Its previews and gain maps are not views."""
    offsets = [0]
    for number, entry in enumerate(image.mpinfo[0xB002]):  # type: ignore[index]
        if number and entry["Attribute"]["MPType"].startswith("Multi-Frame"):
            image.seek(number)
            offsets.append(image.offset)
    return offsets


def _decode(path: Path, page: int) -> np.ndarray:
    signature = _signature(path)
    if signature in tiff.SIGNATURES:
        return tiff.decode_tiff(path, page)
    if signature.startswith(jpeg.START) and not page:
        return jpeg.decode_jpeg(path.read_bytes())
    with Image.open(path) as image:
        if isinstance(image, MpoImagePlugin.MpoImageFile):
            return jpeg.decode_jpeg(path.read_bytes()[_view_offsets(image)[page] :])
        if page or getattr(image, "is_animated", False):
            return decode_animated(image, page)
        return decode_still(path, image)


def _upright(image: np.ndarray, orientation: int) -> np.ndarray:
    if orientation > 4:
        image = cv2.transpose(image)
    axis = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return image if axis is None else cv2.flip(image, axis, image)


def encode_image(image: np.ndarray, suffix: str = ".jpg") -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def fitted_size(width: int, height: int, long_side: int) -> tuple[int, int]:
    """The (width, height) of a frame once its longer side is `long_side`."""
    scale = long_side / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def fit(image: np.ndarray, long_side: int) -> np.ndarray:
    """Resize as the papers do: bilinear, without anti-aliasing."""
    height, width = image.shape[:2]
    return cv2.resize(image, fitted_size(width, height, long_side), interpolation=cv2.INTER_LINEAR)
