"""A JPEG is decoded at half size only where shrinking it would give the same pixels."""

import numpy as np
import pytest
from inference import spots
from inference.spots import command
from PIL import Image

import openwater
from openwater.data.decoding import jpeg
from openwater.data.framing import Framing
from openwater.data.images import fit, read_image, read_jpeg
from openwater.data.views import Views
from openwater.errors import OpenwaterError

BOX = (240, 120, 360, 192)


@pytest.fixture
def decoded(monkeypatch):
    """The long side of each JPEG that has been decoded."""
    sides, decode = [], jpeg.decode_jpeg

    def watched(*arguments, **options):
        image = decode(*arguments, **options)
        sides.append(max(image.shape))
        return image

    monkeypatch.setattr(jpeg, "decode_jpeg", watched)
    return sides


def load(weights, precision="bf16"):
    return openwater.load(weights, trust=[spots.__name__], precision=precision)


@pytest.mark.parametrize(("long_side", "is_halved"), [(1920, True), (640, True), (1280, False), (960, False)])
def test_real_frames_are_halved_where_their_pixels_stay_the_same(mini, long_side, is_halved):
    path = next(one for one in sorted((mini / "images" / "val").iterdir()) if read_jpeg(one).size[0] == 3840)
    whole, halved = (fit(one, long_side) for one in (read_image(path), read_jpeg(path).decode(halved=True)))
    assert Framing(long_side, Views()).needs_only_half((3840, 2160)) == is_halved
    assert (np.abs(whole.astype(int) - halved).mean() < 0.25) == is_halved


@pytest.mark.parametrize("orientation", [1, 6])
def test_boxes_and_the_picture_keep_their_full_size(weights, tmp_path, decoded, orientation):
    exif, image = Image.Exif(), spots.scene((768, 432), BOX)
    exif[274] = orientation
    Image.fromarray(np.rot90(image) if orientation == 6 else image).save(tmp_path / "a.jpg", exif=exif)
    (found,) = load(weights).stream(tmp_path)
    (tmp_path / "a.jpg").rename(tmp_path / "moved.jpg")
    assert decoded == [384]
    assert found.boxes[0] == pytest.approx(BOX, abs=1)
    np.testing.assert_array_equal(found.picture.image, read_image(tmp_path / "moved.jpg"))
    assert found.annotated().shape == image.shape


def test_fp32_and_drawing_decode_once_and_in_full(weights, tmp_path, decoded):
    photo = spots.write_image(tmp_path / "a.jpg", spots.scene((768, 432), BOX))
    load(weights, "fp32")(photo)
    assert command("predict", weights=weights, source=photo, precision="bf16", output=tmp_path / "out") == 0
    assert decoded == [768, 768]


def test_a_frame_in_pieces_is_not_halved():
    assert not Framing(640, Views(), frame_side=640).needs_only_half((3840, 2160))


def test_damage_is_still_found(weights, tmp_path):
    photo = spots.write_image(tmp_path / "a.jpg", spots.scene((768, 432), BOX))
    photo.write_bytes(photo.read_bytes()[:-2000])
    with pytest.raises(OpenwaterError, match="cut off"):
        load(weights)(photo)
