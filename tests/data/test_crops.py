"""Crops of frames whose objects are flat colours, so that the pixels say what the labels must be."""

import io
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from support import frame, split

from openwater.data import cache
from openwater.data.augment.crops import Crops
from openwater.data.augment.pipeline import Augmentation
from openwater.data.batches import TrainingBatches
from openwater.data.images import GREY
from openwater.data.packing import PackedImage
from openwater.data.samples import IGNORE, DecodedSamples
from openwater.datasets import folder
from openwater.errors import OpenwaterError

SIZE, WORKING = 128, 640
SWIMMERS = [
    [40 + 110 * column, 60 + 90 * row, 64 + 110 * column, 80 + 90 * row]
    for row in (0, 1)
    for column in range(5)
]
BOAT = [300, 240, 390, 300]


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    """Swimmers are red and boats green. One frame of six has a boat, and one has nothing."""
    folder, made = tmp_path_factory.mktemp("frames"), []
    for number in range(6):
        boxes = (SWIMMERS + [BOAT] * (number == 0)) * (number < 5)
        labels = [int(box is BOAT) for box in boxes]
        image = np.zeros((360, 640, 3), np.uint8)
        for (left, top, right, bottom), label in zip(boxes, labels, strict=True):
            image[top:bottom, left:right, label] = 255
        cv2.imwrite(folder / f"{number}.png", image[..., ::-1])
        made.append(frame(boxes, labels, number=number, size=(640, 360), path=folder / f"{number}.png"))
    return split(made)


def batches(frames, mosaic=1.0, cached=True, **fields):
    crops = Crops(**fields)
    source = DecodedSamples(frames, crops.stored_side(WORKING), packed=True)
    samples = cache.cache_frames(source, 1) if cached else source
    return TrainingBatches(samples, Augmentation(mosaic), SIZE, 100, 0, crops.for_split(frames, WORKING))


def drawn(made, epochs=25):
    return [made.sample(epoch, index) for epoch in range(epochs) for index in range(6)]


def inside(image, box, margin):
    left, top, right, bottom = (
        (box + np.array([-margin, -margin, margin, margin])).round().astype(int).clip(0)
    )
    return image[top:bottom, left:right]


@pytest.mark.parametrize("mosaic", [0.0, 1.0])
def test_every_pixel_of_an_object_is_in_a_box_and_every_box_is_on_its_object(frames, mosaic):
    samples = drawn(batches(frames, mosaic))
    for image, boxes, labels in samples:
        unexplained = image[..., :2].max(2) > 150
        for box, label in zip(boxes, labels, strict=True):
            inside(unexplained, box, 1)[:] = False
            if label != IGNORE:
                assert (inside(image, box, -2)[..., label] > 200).all()
        assert not unexplained.any()
    assert {IGNORE, 0, 1} == {label for sample in samples for label in sample.labels}


def test_a_cut_object_is_kept_if_enough_shows_and_ignored_if_not(frames):
    samples = drawn(batches(frames, scales=[1, 1], min_visible=0.6))
    shares = {0: [], IGNORE: []}
    for image, boxes, labels in samples:
        for box, label in zip(boxes, labels, strict=True):
            if label != 1 and not (inside(image, box, 0)[..., 1] > 150).any():
                shares[label].append(np.prod(box[2:] - box[:2]) / (24 * 20))
    assert max(shares[IGNORE]) < 0.6 <= min(shares[0]) < 0.7


def test_scales_cover_their_range(frames):
    samples = drawn(batches(frames, scales=[0.5, 2], min_visible=1))
    widths = np.concatenate([(s.boxes[:, 2] - s.boxes[:, 0])[s.labels == 0] for s in samples]) / 24
    assert (widths.min(), widths.max()) == pytest.approx((0.5, 2), rel=0.1)


def test_crops_hold_their_subject_whole_unless_they_fall_anywhere(frames):
    def with_objects(empty):
        samples = drawn(batches(frames, 0.0, scales=[3, 3], empty=empty, min_visible=1, rarity=0))
        return np.mean([(s.labels != IGNORE).any() for number, s in enumerate(samples) if 0 < number % 6 < 5])

    assert with_objects(0) == 1
    assert 0.45 < with_objects(0.5) < 0.7
    assert with_objects(1) < 0.2


def test_rare_classes_are_drawn_more_often_and_fit_in_a_mosaic(frames):
    def boats(rarity):
        samples = drawn(batches(frames, scales=[1.2, 1.2], rarity=rarity, empty=0, min_visible=1))
        return np.mean([1 in sample.labels for sample in samples])

    # A boat is 108 px wide, which no pane of an unforced mosaic holds.
    assert boats(0) < 0.2
    assert boats(1) > 0.75


def test_by_size_a_rare_size_within_a_class_is_drawn_more_often(frames):
    one_class = replace(frames, frames=[replace(f, labels=0 * f.labels) for f in frames.frames])

    def large(by_size):
        samples = drawn(batches(one_class, scales=[1, 1], rarity=1, empty=0, by_size=by_size))
        return np.mean([(s.image[..., 1] > 200).sum() > 5000 for s in samples])

    assert large(False) < 0.2
    assert large(True) > 0.75


def test_a_frame_smaller_than_the_crop_is_padded(frames):
    image, boxes, _ = batches(frames, 0.0, scales=[0.15, 0.15]).sample(0, 1)
    assert (image != GREY).any(2).sum() == pytest.approx(96 * 54, rel=0.02)
    assert len(boxes) == len(SWIMMERS)


def test_crops_are_fresh_in_each_epoch_and_the_same_without_the_cache(frames):
    stored, decoded = batches(frames), batches(frames, cached=False)
    assert isinstance(stored.samples, cache.CachedSamples)
    for a, b in zip(drawn(stored, 2), drawn(decoded, 2), strict=True):
        np.testing.assert_array_equal(a.image, b.image)
        np.testing.assert_array_equal(a.boxes, b.boxes)
    assert len({sample.image.tobytes() for sample in drawn(stored, 5)}) == 30


def test_any_window_of_a_packed_image_is_near_the_original():
    random = np.random.default_rng(0)
    image = cv2.resize(random.integers(256, size=(20, 30, 3), dtype=np.uint8), (421, 270))
    packed = PackedImage.of(image)
    for _ in range(20):
        (left, right), (top, bottom) = (
            np.sort(random.choice(side + 1, 2, replace=False)) for side in (421, 270)
        )
        window = packed.window(left, top, right - left, bottom - top)
        assert np.abs(window.astype(int) - image[top:bottom, left:right]).max() <= 12


@pytest.mark.parametrize("keep_decoded", [False, True])
@pytest.mark.parametrize("size", [(421, 270), (256, 128), (33, 9), (1, 1)])
def test_any_window_has_the_pixels_of_a_plain_jpeg_of_the_whole_frame(size, keep_decoded):
    """Noise, so that the data holds bytes that look like markers."""
    random = np.random.default_rng(0)
    image = random.integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(image).save(file, "jpeg", quality=95, subsampling="4:4:4")
    expected, packed = np.asarray(Image.open(file)), PackedImage.of(image, keep_decoded)
    np.testing.assert_array_equal(packed.window(0, 0, *size), expected)
    for _ in range(30):
        (left, right), (top, bottom) = (np.sort(random.choice(side + 1, 2, replace=False)) for side in size)
        window = packed.window(left, top, right - left, bottom - top)
        np.testing.assert_array_equal(window, expected[top:bottom, left:right])


def test_the_stated_size_of_a_packed_cache_is_near_its_real_one(mini, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENWATER_CACHE", str(tmp_path))
    source = DecodedSamples(folder(mini, limit=24).split("train"), 2400, packed=True)
    stated = cache.bytes_to_build(source)
    assert cache.cache_frames(source, 3 * stated / 1e9).pixels.size == pytest.approx(stated, rel=0.3)


@pytest.mark.parametrize(
    ("budget", "memory", "is_decoded"), [(1e9, 1e9, True), (8e6, 1e9, False), (1e9, 8e6, False)]
)
def test_frames_are_kept_decoded_where_there_is_room_and_crop_the_same(
    frames, budget, memory, is_decoded, monkeypatch, tmp_path
):
    monkeypatch.setenv("OPENWATER_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "usable_memory", lambda: memory)
    plain = batches(frames, cached=False)
    stored = replace(plain, samples=cache.cache_frames(plain.samples, budget / 1e9))
    assert (stored.samples.pixels.size == 6 * 640 * 360 * 3) == is_decoded
    assert cache.bytes_to_build(plain.samples, budget / 1e9) == 0
    for a, b in zip(drawn(stored, 2), drawn(plain, 2), strict=True):
        np.testing.assert_array_equal(a.image, b.image)


@pytest.mark.parametrize(
    "fields",
    [{"scales": 1}, {"scales": [1]}, {"scales": [1, 0.5]}, {"scales": [0, 1]}, {"empty": 2}, {"rarity": "a"}],
)
def test_bad_settings_are_named(fields):
    with pytest.raises(OpenwaterError, match=f"crops.{next(iter(fields))}"):
        Crops(**fields)
