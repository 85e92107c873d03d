"""JPEG, refused when part of the picture is missing.

JPEG has no checksum. libjpeg decodes a file with a hole to garbage and only warns, and it also warns about
quirks that harm no pixel. It reports one warning, so the quirks are removed and the file is tried again.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import cv2
import numpy as np
import simplejpeg

from openwater.data.decoding.faults import Damaged, Unsupported

START, END = b"\xff\xd8", b"\xff\xd9"
HUFFMAN_TABLES, END_OF_IMAGE, SCAN, JFIF, ADOBE = 0xC4, 0xD9, 0xDA, 0xE0, 0xEE
SEQUENTIAL_FRAMES = (0xC0, 0xC1)
FRAMES = (*SEQUENTIAL_FRAMES, 0xC2, 0xC3, 0xC9, 0xCA)
MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
RESTART = re.compile(rb"\xff([\xd0-\xd7])")
HARMLESS_BYTES = 16  # some cameras leave so many after their pixels; a hole leaves whole blocks undecoded
SECTOR = bytes(512)  # the least that a card loses
SMALLEST: dict[str, Any] = {"min_height": 1, "min_width": 1}
CORRUPT = "part of its JPEG data is missing or corrupt"


class Segment(NamedTuple):
    marker: int
    body: bytes
    end: int  # in the file


def decode_jpeg(
    data: bytes, *, grey: bool = False, reduced: bool = False, halved: bool = False
) -> np.ndarray:
    """(H, W, 3) RGB or (H, W, 1) grey. Smaller forms show the same damage.

    `reduced` gives an eighth of each side. `halved` gives half, but for the rare kinds that OpenCV decodes.
    """
    if _has_zeroed_sector(data):
        raise Damaged(CORRUPT)
    options: dict[str, Any] = {"colorspace": "GRAY" if grey else "RGB"} | (SMALLEST if reduced else {})
    if _is_usual(data):
        if halved:
            height, width = simplejpeg.decode_jpeg_header(data)[:2]
            options |= {"min_height": height // 2, "min_width": width // 2}
        with suppress(ValueError):
            return simplejpeg.decode_jpeg(data, **options)
    data = _without_quirks(data)
    warning = _first_warning(data)
    extra = re.search(r"(\d+) extraneous bytes", warning)
    if warning and not (extra and int(extra[1]) <= HARMLESS_BYTES and _restarts_are_in_order(data)):
        raise Damaged(CORRUPT)
    if _is_usual(data):
        return simplejpeg.decode_jpeg(data, strict=False, **options)
    mode = cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR_RGB
    image = cv2.imdecode(
        np.frombuffer(data, np.uint8), mode | (cv2.IMREAD_REDUCED_GRAYSCALE_8 if reduced else 0)
    )
    if image is None:
        raise Damaged
    return np.atleast_3d(image)


def check_precision(data: bytes) -> None:
    for marker, body, _ in _segments(data):
        if marker in FRAMES and body[:1] in (b"\x0c", b"\x10"):
            raise Unsupported(f"a {body[0]}-bit JPEG")
        if marker == SCAN:
            return


def _is_usual(data: bytes) -> bool:
    """CMYK and rare kinds of subsampling are left to OpenCV."""
    try:
        return simplejpeg.decode_jpeg_header(data)[2] not in ("CMYK", "YCCK")
    except ValueError:
        return False


def _first_warning(data: bytes) -> str:
    try:
        is_cmyk = simplejpeg.decode_jpeg_header(data)[2] in ("CMYK", "YCCK")
        simplejpeg.decode_jpeg(data, "CMYK" if is_cmyk else "GRAY", **SMALLEST)
    except ValueError as error:
        return "" if "subsampling" in str(error) else str(error)
    return ""


def _segments(data: bytes) -> Iterator[Segment]:
    """Passes over whatever lies between them, which after a scan's header is the coded pixels."""
    position = len(START)
    while found := MARKER.search(data, position):
        marker, start = found[0][1], found.end()
        if marker == END_OF_IMAGE:
            yield Segment(marker, b"", start)
            return
        position = start + int.from_bytes(data[start : start + 2])
        yield Segment(marker, data[start + 2 : position], position)


def _without_quirks(data: bytes) -> bytes:
    """The same picture without metadata, padding or wrong values in fields that nothing uses."""
    parts, is_sequential = [START], False
    for marker, body, end in _segments(data):
        if marker == END_OF_IMAGE:
            return b"".join([*parts, END])
        is_sequential |= marker in SEQUENTIAL_FRAMES
        if marker == JFIF and body.startswith(b"JFIF\0"):
            body = b"JFIF\0\1\1" + body[7:]  # the version
        elif marker >= JFIF and marker != ADOBE:  # the two that say how colours are stored
            continue
        elif marker == SCAN and is_sequential:
            body = body[:-3] + b"\0\x3f\0"  # all 64 coefficients, in full
        parts += [bytes([0xFF, marker]), (len(body) + 2).to_bytes(2), body]
        if marker == SCAN:
            following = MARKER.search(data, end)
            parts.append(_without_padding(data[end : following.start() if following else None]))
    # The end marker is missing. Only in a sequential file will the decoder notice if pixels are too.
    if not is_sequential or _first_warning(whole := b"".join([*parts, END])):
        raise Damaged("it is cut off")
    return whole


def _without_padding(scan: bytes) -> bytes:
    """A run of one byte at the end. If it was a hole and not padding, the pixels now end too early."""
    stripped = scan.rstrip(scan[-1:])
    return scan if len(scan) - len(stripped) <= 4 else scan[: len(stripped) + 2]


def _restarts_are_in_order(data: bytes) -> bool:
    """They count from 0 to 7 and round again, so they show a hole that an earlier warning would hide."""
    for marker, _, end in _segments(data):
        if marker == SCAN and (following := MARKER.search(data, end)):
            restarts = RESTART.findall(data, end, following.start())
            if any(restart[0] % 8 != number % 8 for number, restart in enumerate(restarts)):
                return False
    return True


def _has_zeroed_sector(data: bytes) -> bool:
    """Zeros are valid codes, and now and then a hole of them holds just as many blocks as were lost."""
    is_sequential, zeros_are_noise = False, False
    for marker, body, end in _segments(data):
        is_sequential |= marker in SEQUENTIAL_FRAMES
        while marker == HUFFMAN_TABLES and len(body) > 17:
            # Where every AC table's first code ends the block, zeros are how a flat area is written.
            zeros_are_noise |= body[0] >> 4 == 1 and body[17] != 0
            body = body[17 + sum(body[1:17]) :]
        if marker == SCAN:
            if not is_sequential or not zeros_are_noise or (hole := data.find(SECTOR, end)) < 0:
                return False
            return data.find(END, end, hole) < 0 and not re.compile(rb"\0*(\xff+\xd9|\Z)").match(data, hole)
    return False
