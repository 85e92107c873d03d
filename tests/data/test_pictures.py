"""Decoding. OpenCV, which the first release used for everything, is the reference for ordinary files."""

import io
import re
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from support import frame, split

from openwater.data import cache
from openwater.data.images import page_count, read_header, read_image, read_preview
from openwater.data.indexing.image_checks import image_problems
from openwater.data.samples import DecodedSamples
from openwater.errors import OpenwaterError

pytestmark = pytest.mark.filterwarnings("error")


def sea(width=643, height=517):
    random = np.random.default_rng(0)
    waves = cv2.resize(random.integers(40, 200, (40, 50, 3), np.uint8), (width, height))
    return waves + random.integers(0, 12, waves.shape, np.uint8)


def saved(format, mode="RGB", pixels=None, **options):
    image = Image.fromarray(sea() if pixels is None else pixels)
    image.convert(mode).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def tiff(samples, **options):
    tifffile.imwrite(file := io.BytesIO(), samples, **options)
    return file.getvalue()


def turned(format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return saved(format, exif=exif)


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.picture"
        path.write_bytes(content)
        return path

    return write


def reference(content, mode=cv2.IMREAD_COLOR_RGB):
    return cv2.imdecode(np.frombuffer(content, np.uint8), mode)


ORDINARY = [
    *(("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")),
    *(("JPEG", "RGB", {key: True}) for key in ("progressive", "optimize", "keep_rgb", "restart_marker_rows")),
    *(("JPEG", "RGB", {"subsampling": kind}) for kind in (0, 1)),
    *(("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
    ("PNG", "P", {"transparency": 3}),
    *(("TIFF", mode, {}) for mode in ("RGB", "L", "P", "1", "CMYK")),
    *(
        ("TIFF", "RGB", {"compression": name})
        for name in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg")
    ),
    ("TIFF", "YCbCr", {"compression": "jpeg"}),
    ("TIFF", "1", {"compression": "group4"}),
    ("WEBP", "RGB", {}),
    ("WEBP", "RGBA", {"lossless": True, "method": 0}),
    ("BMP", "RGB", {}),
    ("BMP", "P", {}),
]


@pytest.mark.parametrize(("format", "mode", "options"), ORDINARY, ids=str)
def test_an_ordinary_file_gives_opencvs_pixels_in_silence(format, mode, options, file, capfd):
    path = file(content := saved(format, mode, **options))
    image, preview = read_image(path), read_preview(path)
    assert (page_count(path), capfd.readouterr()) == (1, ("", ""))
    assert np.array_equal(image, reference(content))
    difference = cv2.absdiff(preview, reference(content, cv2.IMREAD_REDUCED_GRAYSCALE_8))
    assert difference.max() <= (0 if format == "JPEG" else 1)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_file_gives_opencvs_pixels(format, orientation, file):
    path = file(content := turned(format, orientation))
    assert np.array_equal(read_image(path), reference(content))
    assert read_header(path) == (*reference(content).shape[1::-1], orientation)


@pytest.mark.parametrize("layout", [{"tile": (64, 128)}, {"planarconfig": "separate"}, {"bigtiff": True}])
@pytest.mark.parametrize("compression", [None, "zstd"])
def test_a_fourth_band_leaves_the_colours_alone(layout, compression, file):
    bands = np.dstack([sea(), sea()[::-1, :, 0]])
    if "planarconfig" in layout:
        bands = bands.transpose(2, 0, 1)
    content = tiff(bands, photometric="rgb", extrasamples=["unassalpha"], compression=compression, **layout)
    assert np.array_equal(read_image(file(content)), sea())


def png_chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def before(marker, extra):
    return lambda data: data.replace(marker, extra + marker, 1)


HARMLESS = {
    "a video after the end": ("JPEG", lambda data: data + bytes(600) + b"ftypmp42\xff\xd8\xff\xda" * 50),
    "zeros between segments": ("JPEG", before(b"\xff\xdb", bytes(700))),
    "text between segments": ("JPEG", before(b"\xff\xda", b"made by a camera that says so")),
    "a few bytes before the end": ("JPEG", before(b"\xff\xd9", b"twelve bytes")),
    "zeros before the end": ("JPEG", before(b"\xff\xd9", bytes(5000))),
    "fill before the end": ("JPEG", before(b"\xff\xd9", b"\xff" * 50)),
    "no end marker": ("JPEG", lambda data: data[:-2]),
    "a new JFIF version": ("JPEG", lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\2")),
    "unused scan fields": ("JPEG", lambda data: data.replace(b"\x03\x11\0\x3f\0", b"\x03\x11\0\0\0")),
    "a wrong colour profile": (
        "PNG",
        lambda data: data[:33] + png_chunk(b"iCCP", b"a\0\0" + zlib.compress(bytes(200))) + data[33:],
    ),
    **{
        f"bytes after a {kind}": (kind, lambda data: data + b"extra")
        for kind in ("PNG", "TIFF", "WEBP", "BMP")
    },
}


@pytest.mark.parametrize("quirk", HARMLESS)
def test_a_harmless_quirk_is_no_damage(quirk, file, capfd):
    format, change = HARMLESS[quirk]
    clean = saved(format)
    assert change(clean) != clean
    assert np.array_equal(read_image(file(change(clean))), reference(clean))
    assert capfd.readouterr() == ("", "")


def test_a_webcams_padding_before_restart_markers_is_no_damage_and_hides_none(file):
    clean = saved("JPEG", restart_marker_rows=1)
    padded = re.sub(rb"(?=\xff[\xd0-\xd7])", bytes(9), clean)
    assert np.array_equal(read_image(file(padded)), reference(clean))
    with pytest.raises(OpenwaterError, match="damaged"):
        read_image(file(padded[:40_000] + padded[46_000:]))


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"progressive": True}])
def test_a_black_border_is_no_hole(options, file):
    content = saved("JPEG", pixels=np.pad(sea(64, 64), ((700, 700), (700, 700), (0, 0))), **options)
    assert np.array_equal(read_image(file(content)), reference(content))


@pytest.mark.parametrize("options", [{}, {"lossless": True, "method": 0}])
def test_a_webps_own_zeros_are_no_hole(options, file):
    content = saved("WEBP", pixels=np.pad(sea(), ((1700, 1700), (1700, 1700), (0, 0))), **options)
    assert bytes(512) in content
    assert np.array_equal(read_image(file(content)), reference(content))


def test_cut_off_exif_is_passed_over_in_silence(file):
    """In a process of its own, as pytest replaces the filters of warnings."""
    path = file(before(b"\xff\xdb", b"\xff\xe1\0\x14Exif\0\0II*\0\x08\0\0\0\5\0\1\1")(saved("JPEG")))
    script = f"from openwater.data.images import *; read_image(Path({str(path)!r}))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""


@pytest.mark.parametrize("compression", ["jpeg", "lzw", "zlib"])
@pytest.mark.parametrize("layout", [{"tile": (128, 256)}, {"rowsperstrip": 1000}])
def test_tiles_and_a_single_strip_give_opencvs_pixels(compression, layout, file):
    content = tiff(sea(), compression=compression, predictor=compression != "jpeg", **layout)
    assert np.array_equal(read_image(file(content)), reference(content))


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_a_geotiff_is_quiet(compression, file, capfd):
    tags = {33550: (0.1, 0.1, 0.0), 33922: (0.0, 0.0, 0.0, 5e5, 4e6, 0.0), 42113: "none"}
    assert np.array_equal(read_image(file(saved("TIFF", tiffinfo=tags, compression=compression))), sea())
    assert capfd.readouterr() == ("", "")


COMPRESSED = [
    *(("JPEG", {key: True}) for key in ("optimize", "progressive", "restart_marker_rows")),
    ("JPEG", {}),
    ("PNG", {}),
    *(("TIFF", {"compression": name}) for name in ("tiff_lzw", "tiff_adobe_deflate", "jpeg")),
    ("TIFF", {"compression": "tiff_adobe_deflate", "strip_size": 10**7}),
    ("WEBP", {"quality": 95}),
    ("WEBP", {"lossless": True}),
]


@pytest.mark.parametrize(("format", "options"), COMPRESSED, ids=str)
def test_a_lost_cluster_is_damage(format, options, file):
    content = saved(format, **options)
    for start in np.random.default_rng(0).integers(1000, len(content) - 6000, 15):
        path = file(content[:start] + bytes(4096) + content[start + 4096 :])
        for read in (read_image, read_preview):
            with pytest.raises(OpenwaterError, match="damaged"):
                read(path)


@pytest.mark.parametrize(("format", "options"), [*COMPRESSED, ("TIFF", {}), ("BMP", {})], ids=str)
def test_a_cut_off_file_is_damage(format, options, file):
    content = saved(format, **options)
    for length in (3, 30, 400, len(content) // 2, len(content) - 300):
        with pytest.raises(OpenwaterError, match="damaged"):
            read_image(file(content[:length]))


@pytest.mark.parametrize("end", [b"\xff\xd9", bytes(9000), bytes(9000) + b"\xff\xd9"])
def test_a_cut_off_jpeg_is_damage_however_it_was_closed(end, file):
    with pytest.raises(OpenwaterError, match="damaged"):
        read_image(file(saved("JPEG")[:-2000] + end))


def test_training_and_inspect_name_a_jpeg_with_a_hole(file):
    content = saved("JPEG")
    path = file(content[:9000] + bytes(512) + content[9512:])
    frames = split([frame([], [], size=(643, 517), path=path)])
    assert "damaged" in next(iter(image_problems(frames).values()))
    with pytest.raises(OpenwaterError, match=f"{path.name}: it is damaged"):
        cache.cache_frames(DecodedSamples(frames, 64), 1)


def thermal(level, noise, warmer, dtype, side=2):
    samples = np.random.default_rng(0).normal(level, noise, (160, 200))
    samples[70 : 70 + side, 60 : 60 + side] += warmer
    return samples.astype(dtype)


def assert_swimmer_stands_out(image):
    water = image[20:60, 20:]
    assert image[70:72, 60:62].min() - float(water.max()) >= 40
    assert water.min() < water.max()


@pytest.mark.parametrize("side", [2, 20])
@pytest.mark.parametrize(
    "scene",
    [
        (18_500, 8, 150, "u2"),
        (18_500, 8, 150, ">u2"),
        (900, 30, 600, "u2"),
        (-300, 8, 150, "i2"),
        (-20, 2, 40, "i1"),
        (10**9, 8, 150, "u4"),
        *((14, 0.3, 6, dtype) for dtype in ("f2", "f4", "f8")),
    ],
    ids=str,
)
def test_a_deep_picture_keeps_its_contrast(scene, side, file):
    assert_swimmer_stands_out(read_image(file(tiff(thermal(*scene, side)))))


@pytest.mark.parametrize(
    ("dtype", "mark"),
    [("u2", 0), ("u2", 777), ("f4", np.nan), ("f4", -9999), ("f4", -3.4e38), ("f4", np.inf)],
)
def test_borders_and_faulty_pixels_take_no_contrast(dtype, mark, file):
    samples = thermal(18_500, 8, 150, dtype)
    samples[:, :10], samples[100, 100], samples[101, 101] = mark, 60_000, 3
    content = tiff(samples, compression="lzw", extratags=[(42113, "s", 0, "777")])
    assert_swimmer_stands_out(read_image(file(content)))


def test_a_thermal_png_equals_its_tiff(file):
    samples = thermal(18_500, 8, 150, "u2")
    png = cv2.imencode(".png", samples)[1].tobytes()
    assert np.array_equal(read_image(file(png)), read_image(file(tiff(samples))))


@pytest.mark.parametrize(("white", "dtype"), [(4095, "u2"), (2**14 - 1, "u2"), (65_535, "u2"), (1, "f4")])
def test_a_deep_photograph_keeps_its_colours(white, dtype, file):
    pixels = sea()
    pixels[0, 0] = 255
    samples = (pixels / 255 * white).astype(dtype)
    contents = [tiff(samples, photometric="rgb")]
    if dtype == "u2":
        contents.append(cv2.imencode(".png", samples[..., ::-1])[1].tobytes())
    for content in contents:
        assert cv2.absdiff(read_image(file(content)), pixels).max() <= 1


def test_a_type_that_we_refuse_is_named(file):
    twelve_bits = saved("JPEG").replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c")
    refused = {
        "complex": tiff(np.ones((8, 8), np.complex64)),
        "6-band": tiff(np.ones((8, 8, 6), np.uint16), photometric="minisblack", planarconfig="contig"),
        "12-bit JPEG": twelve_bits,
    }
    for kind, content in refused.items():
        with pytest.raises(OpenwaterError, match=f"it is a .*{kind}"):
            read_image(file(content))


PAGES = [np.full((40, 60, 3), 50 * number, np.uint8) for number in range(5)]


@pytest.mark.parametrize("format", ["TIFF", "PNG", "WEBP"])
def test_every_page_is_read(format, file):
    more = [Image.fromarray(page) for page in PAGES[1:]]
    path = file(saved(format, pixels=PAGES[0], save_all=True, append_images=more, lossless=True))
    assert np.array_equal([read_image(path, page) for page in range(page_count(path))], PAGES)


def test_overviews_masks_and_previews_are_no_pages(file, tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "mosaic.tif") as writer:
        for page in PAGES[1:3]:
            writer.write(page[::2, ::2], subfiletype=1)
            writer.write(page)
            writer.write(np.ones((40, 60), bool), subfiletype=4, photometric="mask")
    assert np.array_equal([read_image(path, page) for page in range(page_count(path))], PAGES[1:3])

    photo = saved("MPO", save_all=True, append_images=[Image.fromarray(PAGES[1])])
    assert page_count(file(photo)) == 1
    entry = struct.pack("<LL", 0, len(photo) - photo.rindex(b"\xff\xd8"))
    stereo = file(photo.replace(entry, struct.pack("<L", 0x020002) + entry[4:]))
    assert page_count(stereo) == 2
    assert np.array_equal(read_image(stereo, 1), PAGES[1])


def test_pages_that_are_cut_off_are_not_passed_over(file):
    content = saved("TIFF", pixels=PAGES[0], save_all=True, append_images=map(Image.fromarray, PAGES[1:]))
    path = file(content[: len(content) * 2 // 5])
    assert page_count(path) == 3
    assert np.array_equal(read_image(path, 1), PAGES[1])
    with pytest.raises(OpenwaterError, match=r"page 3 of .* cut off"):
        read_image(path, 2)


PEAK = r"""
import pathlib, re, sys
from openwater.data import images
from openwater.data.decoding import other_formats
other_formats.STREAMED_PIXELS = 0
def peak():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", pathlib.Path("/proc/self/status").read_text())[1])
before = peak()
size = images.read_image(pathlib.Path(sys.argv[1])).nbytes
print((peak() - before) / size)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "deep TIFF", "one strip"])
def test_a_mosaic_takes_less_than_twice_its_pixels(kind, file):
    pixels = np.tile(sea(500, 500), (10, 10, 1))
    if kind == "deep TIFF":
        content = tiff(np.dstack([pixels, pixels[..., 0]]) * np.uint16(16), photometric="rgb")
    elif kind == "one strip":
        content = tiff(pixels, compression="zstd", rowsperstrip=len(pixels))
    else:
        content = saved(kind, "RGB" if kind == "JPEG" else "RGBA", pixels, compress_level=0)
    ratio = subprocess.run(
        [sys.executable, "-c", PEAK, file(content)], capture_output=True, check=True
    ).stdout
    assert 0.9 < float(ratio) < 2
