"""Decoding and resizing, shared by training, validation and prediction. Images are (H, W, 3) RGB bytes."""

import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from openwater.errors import OpenwaterError

GREY = 114
IMAGE_SUFFIXES = frozenset((".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"))
MAX_PIXELS = 500_000_000

Image.MAX_IMAGE_PIXELS = MAX_PIXELS  # Pillow's own limit is below the frames of survey cameras


class Header(NamedTuple):
    width: int  # after any EXIF rotation, as `read_image` gives it
    height: int
    orientation: int  # EXIF's: 1 is upright, and 5 to 8 swap the sides


def read_header(path: Path) -> Header:
    """An image's size, without decoding it."""
    too_large = f"The image {path} has over {MAX_PIXELS // 10**6} megapixels, the limit. Cut it into tiles."
    try:
        with Image.open(path) as image:
            width, height = image.size
            if isinstance(image, TiffImagePlugin.TiffImageFile):  # its size is upright already
                orientation = image.tag_v2.get(ExifTags.Base.Orientation)
            else:  # getexif() would decode a PNG, and would heed XMP, which the decoder does not
                exif = Image.Exif()
                with suppress(SyntaxError, struct.error):  # the decoder passes over damaged EXIF too
                    exif.load(image.info.get("exif", b""))
                orientation = exif.get(ExifTags.Base.Orientation)
                if orientation in range(5, 9):
                    width, height = height, width
    except Image.DecompressionBombError as error:
        raise OpenwaterError(too_large) from error
    except (UnidentifiedImageError, ValueError) as error:
        raise OpenwaterError(f"Cannot read the image {path}: it is damaged or not an image.") from error
    except OSError as error:
        raise OpenwaterError(f"Cannot read the image {path}: {error.strerror or error}.") from error
    if width * height > MAX_PIXELS:
        raise OpenwaterError(too_large)
    return Header(width, height, orientation if isinstance(orientation, int) and 1 < orientation < 9 else 1)


def page_count(path: Path) -> int:
    """How many pictures a file holds. A TIFF's overviews and masks, and a JPEG's previews, do not count."""
    return len(_page_positions(path))


def _page_positions(path: Path) -> list[int]:
    read_header(path)
    with Image.open(path) as image:
        if not isinstance(image, TiffImagePlugin.TiffImageFile):
            return [0] if image.format == "MPO" else list(range(getattr(image, "n_frames", 1)))
        tags, positions, seen = TiffImagePlugin.ImageFileDirectory_v2(_start(path)), [], []
        while tags.next and tags.next not in seen:
            seen.append(tags.next)
            image.fp.seek(tags.next)
            tags.load(image.fp)
            if not tags.get(254, 0) & 0b101:  # NewSubfileType: reduced or mask
                positions.append(len(seen) - 1)
        return positions or [0]


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(16)
    return start if 43 in start[2:4] else start[:8]


def read_image(path: Path, page: int = 0) -> np.ndarray:
    """Decode one page of a file, turned upright as its EXIF tag says."""
    read_header(path)  # refuses an oversized image before it takes the memory
    if not page:
        return _decode(path, cv2.IMREAD_COLOR_RGB)
    position = _page_positions(path)[page]
    found, pages = cv2.imdecodemulti(
        np.fromfile(path, np.uint8), cv2.IMREAD_COLOR, None, (position, position + 1)
    )
    if not found:
        raise OpenwaterError(f"Cannot read page {page + 1} of the image {path}: it is damaged.")
    return cv2.cvtColor(pages[0], cv2.COLOR_BGR2RGB)


def read_preview(path: Path) -> np.ndarray:
    """A grey copy, at an eighth of the size if the image is large, which JPEG decodes much faster."""
    large = min(read_header(path)[:2]) >= 512
    return _decode(path, cv2.IMREAD_REDUCED_GRAYSCALE_8 if large else cv2.IMREAD_GRAYSCALE)


def _decode(path: Path, mode: int) -> np.ndarray:
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), mode)
    except (OSError, cv2.error) as error:
        raise OpenwaterError(f"Cannot read the image {path}: {error}") from error
    if image is None:
        raise OpenwaterError(f"Cannot read the image {path}: it is damaged or not an image.")
    return image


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
