"""TIFF of any depth, read by strips or tiles, so that a mosaic takes little more memory than its pixels."""

import logging
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
from PIL import ExifTags, Image
from tifffile import COMPRESSION, FILETYPE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from openwater.data.decoding.contrast import choose_stretch
from openwater.data.decoding.faults import Damaged, Unsupported
from openwater.data.decoding.jpeg import decode_jpeg

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
GDAL_NO_DATA = 42113
BYTES_AT_ONCE = 2**22
SMALL_FILE = 2**27
LOSSLESS = (COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE, COMPRESSION.ZSTD)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it remarks on harmless tags


class Block(NamedTuple):
    band: int  # the first that it holds
    top: int
    left: int
    samples: np.ndarray  # (H, W, bands)


def page_count(path: Path) -> int:
    return len(_page_offsets(path))


def read_header(path: Path, number: int) -> tuple[int, int, object]:
    """The stored width and height, and the orientation tag. Refuses a type that we cannot decode."""
    with _opened(path, number) as page:
        _check_type(page)
        return int(page.imagewidth), int(page.imagelength), page.tags.valueof(ExifTags.Base.Orientation)


def decode_tiff(path: Path, number: int) -> np.ndarray:
    """(H, W, 3) RGB, as stored. Bands after the first three, such as alpha or near infrared, are left out."""
    with _opened(path, number) as page:
        _check_whole(page)
        if _is_rare(page):
            return _decode_with_pillow(path, page)
        if _is_plain_rgb(page):
            if page.compression == COMPRESSION.LZW and _suits_libtiff(page):
                return imagecodecs.tiff_decode(path.read_bytes())
            if page.compression in LOSSLESS and len(page.dataoffsets) == 1 and not page.is_tiled:
                return _decode_single_strip(page)
        to_bytes = _converter(page)
        image = np.zeros((page.imagelength, page.imagewidth, 3), np.uint8)
        is_planar_colour = page.shaped[0] > 1 and _bands(page) == 3
        for band, top, left, samples in _blocks(page):
            bands = slice(band, band + 1) if is_planar_colour else slice(None)
            image[top:, left:, bands][: samples.shape[0], : samples.shape[1]] = to_bytes(samples)
        return image


@contextmanager
def _opened(path: Path, number: int) -> Iterator[TiffPage]:
    offset = _page_offsets(path)[number]
    if offset is None:
        raise Damaged("it is cut off before this page")
    with _reading(path) as file:
        file.filehandle.seek(offset)
        yield TiffPage(file, index=number)


@contextmanager
def _reading(path: Path) -> Iterator[TiffFile]:
    with path.open("rb") as stream:
        try:
            with TiffFile(stream) as file:
                yield file
        except (Damaged, Unsupported, MemoryError):
            raise
        except Exception as error:  # a damaged tag can make the parser fail in any way
            raise Damaged("part of its TIFF data is missing or corrupt") from error


def _page_offsets(path: Path) -> list[int | None]:
    status = path.stat()
    return _find_pages(path, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=64)  # each page says where the next is, so reading them all would be quadratic
def _find_pages(path: Path, version: tuple[int, ...]) -> list[int | None]:
    """Ends in None if the file promises a further page that is not there."""
    with _reading(path) as file:
        layout, stream = file.tiff, file.filehandle
        pages: list[int | None] = []
        offset, seen = file.pages.first.offset, set()
        try:
            while offset and offset not in seen:
                seen.add(offset)
                stream.seek(offset)
                page = TiffPage(file, index=len(seen) - 1)
                is_reduced = page.tags.valueof(ExifTags.Base.SubfileType) == 2  # the older tag
                if not is_reduced and not page.subfiletype & (FILETYPE.REDUCEDIMAGE | FILETYPE.MASK):
                    pages.append(offset)
                stream.seek(offset)
                (tags,) = struct.unpack(layout.tagnoformat, stream.read(layout.tagnosize))
                stream.seek(offset + layout.tagnosize + tags * layout.tagsize)
                (offset,) = struct.unpack(layout.offsetformat, stream.read(layout.offsetsize))
        except (ValueError, struct.error):
            pages.append(None)
        return pages or [file.pages.first.offset]


def _check_type(page: TiffPage) -> None:
    if not page.imagewidth or not page.imagelength:
        raise Damaged
    if page.dtype is None or page.dtype.kind == "c":
        raise Unsupported(f"a TIFF of {page.bitspersample}-bit complex or untyped samples")
    if page.imagedepth > 1:
        raise Unsupported("a TIFF of a volume")
    if page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
        raise Unsupported("a camera's raw picture")
    if page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel > 4:
        raise Unsupported(f"a {page.samplesperpixel}-band TIFF that does not say which bands are colours")
    if page.compression not in TIFF.DECOMPRESSORS and not _is_rare(page):
        raise Unsupported(
            f"a TIFF with the compression {getattr(page.compression, 'name', page.compression)}"
        )


def _check_whole(page: TiffPage) -> None:
    stream = page.parent.filehandle
    spans = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    if len(spans) < np.prod(page.chunked) or any(start + size > stream.size for start, size in spans):
        raise Damaged("it is cut off")
    # A tile that was never written has neither. In any other case the table of tiles has a hole.
    if any(bool(start) != bool(size) for start, size in spans):
        raise Damaged("part of its TIFF data is missing or corrupt")


def _is_plain_rgb(page: TiffPage) -> bool:
    """Three interleaved bytes a pixel, in strips or tiles that were all written."""
    is_bytes = page.dtype == np.uint8 and page.bitspersample == 8 and page.fillorder == 1
    return (
        is_bytes and page.photometric == PHOTOMETRIC.RGB and page.shaped[-1] == 3 and all(page.databytecounts)
    )


def _suits_libtiff(page: TiffPage) -> bool:
    """Its LZW is faster, but it holds the whole file."""
    return page.offset == page.parent.pages.first.offset and page.parent.filehandle.size < SMALL_FILE


def _decode_single_strip(page: TiffPage) -> np.ndarray:
    """Straight into the picture, of which a block would be a whole second copy."""
    image, stream = np.empty(page.shape, np.uint8), page.parent.filehandle
    stream.seek(page.dataoffsets[0])
    decoded = TIFF.DECOMPRESSORS[page.compression](stream.read(page.databytecounts[0]), out=image.reshape(-1))
    if len(decoded) != image.size:
        raise Damaged("part of its TIFF data is missing or corrupt")
    return TIFF.UNPREDICTORS[page.predictor](image, axis=-2, out=image)


def _is_rare(page: TiffPage) -> bool:
    """Scans and print work, which come from no camera."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression != COMPRESSION.JPEG
    usual = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
    is_cmyk = page.photometric == PHOTOMETRIC.SEPARATED and page.shaped[-1] >= 4 and page.dtype == np.uint8
    return page.bitspersample == 1 or not (page.photometric in usual or is_cmyk)


def _decode_with_pillow(path: Path, page: TiffPage) -> np.ndarray:
    position = [other.offset for other in page.parent.pages].index(page.offset)
    with Image.open(path) as image:
        image.seek(position)
        image.getexif().pop(ExifTags.Base.Orientation, None)  # the caller turns it
        return np.array(image.convert("RGB"))


def _bands(page: TiffPage) -> int:
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return 4
    return 3 if page.samplesperpixel >= 3 else 1


def _converter(page: TiffPage) -> Callable[[np.ndarray], np.ndarray]:
    """From stored samples to bytes of grey or RGB."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = np.asarray(page.colormap).T
        colours = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
        return lambda samples: colours[samples[..., 0]]
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return lambda inks: (255 - inks[..., :3]) * (255 - inks[..., 3:]).astype(np.uint16) // 255
    levels = _levels(page)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return lambda samples: 255 - levels(samples)
    return levels


def _levels(page: TiffPage) -> Callable[[np.ndarray], np.ndarray]:
    if page.dtype == np.uint8 and isinstance(page.bitspersample, int):
        factor = 255 // (2**page.bitspersample - 1)
        return np.asarray if factor == 1 else lambda samples: samples * factor
    no_data = None
    with suppress(ValueError):
        no_data = float(page.tags.valueof(GDAL_NO_DATA, ""))
    samples = (block.samples for block in _blocks(page))
    return choose_stretch(samples, page.imagewidth * page.imagelength, _bands(page) == 3, no_data)


def _blocks(page: TiffPage) -> Iterator[Block]:
    """The bands that we use, in pieces of bounded size."""
    pieces = _plain_rows(page) if page.is_final else _decoded_segments(page)
    for band, top, left, samples in pieces:
        if band < _bands(page):
            samples = samples[: page.imagelength - top, : page.imagewidth - left, : _bands(page)]
            rows = max(BYTES_AT_ONCE // samples[0].nbytes, 1)
            for row in range(0, len(samples), rows):
                yield Block(band, top + row, left, samples[row : row + rows])


def _decoded_segments(page: TiffPage) -> Iterator[Block]:
    if page.compression == COMPRESSION.JPEG and page.bitspersample == 8 and not page.jpegheader:
        # Our own decoder notices holes. It also gives the pixels, where the JPEG's colours are beyond doubt.
        is_colour = page.photometric == PHOTOMETRIC.YCBCR and page.shaped[-1] == 3
        for number, data in _jpeg_segments(page):
            pixels = decode_jpeg(data, grey=not is_colour, reduced=not is_colour)
            if is_colour:
                _, (_, _, top, left, _), _ = page.decode(None, number)
                yield Block(0, top, left, pixels)
        if is_colour:
            return
    for samples, (band, _, top, left, _), _ in page.segments(maxworkers=1, buffersize=BYTES_AT_ONCE):
        if samples is not None:
            yield Block(band, top, left, samples[0])


def _jpeg_segments(page: TiffPage) -> Iterator[tuple[int, bytes]]:
    """Each strip or tile as a JPEG of its own, with the tables that they share."""
    stream = page.parent.filehandle
    for number, (start, size) in enumerate(zip(page.dataoffsets, page.databytecounts, strict=True)):
        if size:
            stream.seek(start)
            data = stream.read(size)
            yield number, page.jpegtables[:-2] + data[2:] if page.jpegtables else data


def _plain_rows(page: TiffPage) -> Iterator[Block]:
    """An uncompressed picture is often one strip, however large."""
    planes, _, height, width, bands = page.shaped
    assert page.dtype
    stored, stream = page.dtype.newbyteorder(page.parent.byteorder), page.parent.filehandle
    rows = max(BYTES_AT_ONCE // (width * bands * stored.itemsize), 1)
    stream.seek(page.dataoffsets[0])
    for band in range(planes):
        for top in range(0, height, rows):
            samples = stream.read_array(stored, min(rows, height - top) * width * bands)
            yield Block(band, top, 0, samples.reshape(-1, width, bands))
