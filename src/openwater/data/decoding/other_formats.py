"""PNG, WebP, BMP and whatever else OpenCV decodes."""

from pathlib import Path

import cv2
import imagecodecs
import numpy as np
from PIL import Image

from openwater.data.decoding.contrast import choose_stretch
from openwater.data.decoding.faults import Damaged
from openwater.data.decoding.jpeg import SECTOR

STREAMED_PIXELS = 50_000_000
ROWS_AT_ONCE = 128
PNG_DEPTH_AT = 24
SPARED = 32  # bytes at its end, without which no healthy WebP decodes


def decode_still(path: Path, header: Image.Image) -> np.ndarray:
    """(H, W, 3) RGB, as stored. An alpha channel is left out."""
    is_png = header.format == "PNG"
    with path.open("rb") as file:
        is_deep = is_png and file.read(PNG_DEPTH_AT + 1)[PNG_DEPTH_AT] == 16
    mode = cv2.IMREAD_IGNORE_ORIENTATION
    mode |= cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR if is_deep else cv2.IMREAD_COLOR_RGB
    # `imdecode` holds the file and two copies of the pixels, but `imread` cannot open every name.
    if header.width * header.height > STREAMED_PIXELS and str(path).isascii():
        image = cv2.imread(str(path), None, mode)
    else:
        data = _png_pixel_chunks(path.read_bytes()) if is_png else path.read_bytes()
        image = cv2.imdecode(np.frombuffer(data, np.uint8), mode)
    if image is None or (header.format == "WEBP" and _has_webp_hole(path.read_bytes())):
        raise Damaged
    return _to_bytes(np.atleast_3d(image)[..., ::-1]) if is_deep else image


def decode_animated(image: Image.Image, page: int) -> np.ndarray:
    image.seek(page)
    if image.mode == "I;16":
        return _to_bytes(np.atleast_3d(np.asarray(image)))
    return np.array(image.convert("RGBA").convert("RGB"))  # Pillow warns if a palette loses alpha at once


def _png_pixel_chunks(data: bytes) -> bytes:
    """Without metadata, on which libpng remarks to the terminal. Such chunks have a name in lower case."""
    view, position = memoryview(data), 8
    kept = [view[:position]]
    while (name := data[position + 4 : position + 8]) != b"IEND":
        end = position + 12 + int.from_bytes(view[position : position + 4])
        if end > len(data):
            raise Damaged("it is cut off")
        if not name.isalpha():
            raise Damaged
        if name[:1].isupper():
            kept.append(view[position:end])
        position = end
    return b"".join([*kept, view[position : position + 12]])


def _has_webp_hole(data: bytes) -> bool:
    """WebP has no checksum. But after a hole of zeros, the picture is complete before its data is used up."""
    position = 12
    while position < len(data):
        name, size = (
            data[position : position + 4],
            int.from_bytes(data[position + 4 : position + 8], "little"),
        )
        if name in (b"VP8 ", b"VP8L"):
            coded = data[position + 8 : position + 8 + size].rstrip(b"\0")
            if SECTOR not in coded:
                return False
            kept = (len(coded) - SPARED) // 2 * 2  # a chunk's length is even
            chunk = name + kept.to_bytes(4, "little") + coded[:kept]
            shortened = b"RIFF" + (4 + len(chunk)).to_bytes(4, "little") + b"WEBP" + chunk
            try:
                imagecodecs.webp_decode(shortened)
            except imagecodecs.WebpError:
                return False
            return True
        position += 8 + size + size % 2
    return False


def _to_bytes(samples: np.ndarray) -> np.ndarray:
    height, width, bands = samples.shape
    strips = [slice(top, top + ROWS_AT_ONCE) for top in range(0, height, ROWS_AT_ONCE)]
    stretch = choose_stretch((samples[rows] for rows in strips), height * width, bands == 3, None)
    image = np.empty((height, width, 3), np.uint8)
    for rows in strips:
        image[rows] = stretch(samples[rows])
    return image
