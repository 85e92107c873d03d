import colorsys

import cv2
import numpy as np
import pytest
import torch
from support import frame, job, settings, split

from openwater.boxes import Detections
from openwater.building import build
from openwater.data.augment.mosaic import compose_tiles, mosaic_corners
from openwater.data.augment.multiplication import PasteCopies, SmallObjectMultiplication
from openwater.data.augment.pipeline import Augmentation, scale_hsv
from openwater.data.batches import TrainingBatches, collate
from openwater.data.images import GREY, fit
from openwater.data.letterbox import Placement, letterbox, padded_size, restore
from openwater.data.samples import IGNORE, Sample
from openwater.errors import OpenwaterError

SIZE = 128
COLOURS = {0: (255, 0, 0), 1: (0, 255, 0), IGNORE: (0, 0, 255)}
WATER = 60


def scene(seed, width=SIZE, height=96):
    """Each label is a plain rectangle of its own colour, so pixels say where its box must be."""
    random = np.random.default_rng(seed)
    image, boxes = np.full((height, width, 3), WATER, np.uint8), []
    for column, colour in enumerate(COLOURS.values()):
        left, top = 42 * column + 6 + random.integers(8), 8 + random.integers(50)
        right, bottom = left + random.integers(14, 24), top + random.integers(14, 28)
        image[top:bottom, left:right] = colour
        boxes.append([left, top, right, bottom])
    return Sample(image, np.array(boxes, np.float32), np.array(list(COLOURS)))


SCENES = [scene(seed) for seed in range(6)]


def coloured(image, label):
    channels = image.astype(int)
    return (2 * channels[..., np.argmax(COLOURS[label])] - channels.sum(2)) > 40


def assert_boxes_on_their_pixels(sample, tolerance=1.5):
    assert sample.image.shape == (SIZE, SIZE, 3)
    for box, label in zip(sample.boxes, sample.labels, strict=True):
        if min(box[2:] - box[:2]) < 4:
            continue
        _, _, stats, _ = cv2.connectedComponentsWithStats(coloured(sample.image, label).astype(np.uint8))
        patches = np.hstack([stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]])
        assert np.abs(patches - box).max(1).min() <= tolerance


def augmentation(*overrides):
    return build(settings(*overrides)["augmentation"])


def extra(name, arguments=""):
    return f"augmentation.extra=[{{_target_: albumentations.{name}, p: 1{arguments}}}]"


@pytest.mark.parametrize(
    "overrides",
    [
        ["augmentation=none"],
        [],
        ["augmentation.mosaic=0"],
        [extra("VerticalFlip")],
        [extra("RandomRotate90")],
        ["augmentation=none", extra("RandomCrop", ", height: 100, width: 90")],
    ],
    ids=str,
)
def test_boxes_and_ignored_regions_stay_on_their_pixels(overrides):
    augment, labels = augmentation("augmentation.hsv=[0.015,0.1,0.1]", *overrides), set()
    for seed in range(40):
        sample = augment(SCENES, seed % 6, SIZE, 50, np.random.default_rng(seed))
        assert_boxes_on_their_pixels(sample)
        labels |= set(sample.labels)
    assert labels == set(COLOURS)


def test_weather_changes_pixels_and_leaves_boxes():
    weather, plain, changed = augmentation("augmentation=weather"), augmentation(), 0
    for seed in range(60):
        a, b = (augment(SCENES, 0, SIZE, 50, np.random.default_rng(seed)) for augment in (weather, plain))
        np.testing.assert_allclose(a.boxes, b.boxes, atol=1e-3)
        changed += not np.array_equal(a.image, b.image)
    assert 18 < changed < 42


@pytest.mark.parametrize("zoom", [0.5, 0.83, 1.0, 1.5])
def test_mosaic_equals_a_warped_canvas(zoom):
    smooth = [s._replace(image=cv2.GaussianBlur(s.image, (0, 0), 1)) for s in SCENES[:4]]
    corners, centre = mosaic_corners(smooth, np.array([150, 100])), np.array([70.3, 58.9])
    canvas = np.full((3 * SIZE, 3 * SIZE, 3), GREY, np.uint8)
    for tile, (x, y) in zip(smooth, corners, strict=True):
        canvas[y : y + 96, x : x + SIZE] = tile.image
    x, y = centre - zoom * SIZE + (zoom - 1) / 2
    matrix = np.array([[zoom, 0, x], [0, zoom, y]])
    expected = cv2.warpAffine(canvas[: 2 * SIZE, : 2 * SIZE], matrix, (SIZE, SIZE), borderValue=(GREY,) * 3)
    actual = compose_tiles(smooth, corners, 2 * SIZE, zoom, centre, SIZE).image
    assert (np.abs(actual.astype(int) - expected).max(2) > 3).mean() < 0.04  # only the seams differ


def test_slivers_are_dropped_but_ignored_regions_are_not():
    boxes = np.array(
        [[10, 10, 12, 30], [20, 10, 23, 30], [-95, 0, 5, 20], [-80, 40, 20, 60], [10, 50, 11, 60]]
    )
    tile = Sample(SCENES[0].image, boxes.astype(np.float32), np.array([0, 1, 2, 3, IGNORE]))
    assert compose_tiles([tile], [np.zeros(2)], SIZE, 1.0, np.full(2, SIZE / 2), SIZE).labels.tolist() == [
        1,
        3,
        IGNORE,
    ]


def test_mosaic_closes_for_the_last_epochs():
    batches = TrainingBatches(SCENES, Augmentation(mosaic=1, close_mosaic=10), SIZE, epochs=30, seed=0)
    alone = [np.array_equal(batches.sample(epoch, 0).image[16:112], SCENES[0].image) for epoch in range(30)]
    assert alone == [False] * 20 + [True] * 10


def test_samples_follow_the_seed_the_epoch_and_the_index():
    def image(seed, epoch, index):
        augment = augmentation("augmentation=none", extra("GaussNoise"))
        return TrainingBatches([SCENES[0]] * 2, augment, SIZE, 50, seed).sample(epoch, index).image.tobytes()

    assert image(0, 0, 0) == image(0, 0, 0)
    assert len({image(0, 0, 0), image(1, 0, 0), image(0, 1, 0), image(0, 0, 1)}) == 4


def test_hsv_gains():
    image = np.array([[[200, 80, 40], [30, 140, 220], [250, 10, 30]]], np.uint8)
    expected = []
    for pixel in image[0] / 255:
        h, s, v = colorsys.rgb_to_hsv(*pixel)
        expected.append(colorsys.hsv_to_rgb(h * 1.03 % 1, s * 0.5, min(v * 1.2, 1)))
    scale_hsv(image, np.array([1.03, 0.5, 1.2]))
    np.testing.assert_allclose(image[0], 255 * np.array(expected), atol=6)


def test_a_transform_that_leaves_bytes_is_refused():
    with pytest.raises(OpenwaterError, match="leave out Normalize"):
        augmentation(extra("Normalize"))(SCENES, 0, SIZE, 50, np.random.default_rng(0))


def test_no_target_is_dropped_to_fit_a_shape():
    crowd = Sample(SCENES[0].image, np.tile(SCENES[0].boxes[:1], (1025, 1)), np.zeros(1025, int))
    assert (collate([crowd, SCENES[1]]).targets.labels >= 0).sum(1).tolist() == [1025, 2]


def test_multiplication_pastes_exact_copies_on_free_water():
    source = scene(0, 640, 360)
    source.image[200:, 300:] = 0
    result = PasteCopies((20, 3))(source, np.random.default_rng(0))
    assert np.bincount(result.labels + 1).tolist() == [1, 21, 4]
    covered = np.zeros((360, 640), int)
    for (left, top, right, bottom), label in zip(result.boxes.astype(int), result.labels, strict=True):
        assert (result.image[top:bottom, left:right] == COLOURS[label]).all()
        covered[top:bottom, left:right] += 1
    assert covered.max() == 1
    assert not covered[200:, 300:].any()
    assert (result.image[covered == 0] == source.image[covered == 0]).all()


def test_multiplication_judges_size_at_640():
    boxes = np.array([[0, 0, 62, 62], [100, 100, 166, 166]], np.float32)
    sample = Sample(np.full((720, 1280, 3), WATER, np.uint8), boxes, np.array([0, 1]))
    assert PasteCopies((2, 2))(sample, np.random.default_rng(0)).labels.tolist() == [0, 1, 0, 0]


def test_multiplication_counts():
    data = split([frame([[0, 0, 9, 9]] * 12, [0] * 10 + [1] * 2)])
    assert SmallObjectMultiplication().for_split(data).copies == (0, 4, 0)
    assert SmallObjectMultiplication({"buoy": 15}).for_split(data).copies == (0, 0, 15)
    with pytest.raises(OpenwaterError, match="som_balanced"):
        SmallObjectMultiplication({"jetski": 7}).for_split(data)


@pytest.mark.parametrize(("width", "height"), [(1920, 1080), (933, 1231), (300, 300)])
def test_boxes_found_in_an_input_return_to_their_original_pixels(width, height):
    image = np.zeros((height, width, 3), np.uint8)
    image[90:210, 150:270] = COLOURS[0]
    fitted = fit(image, 640)
    size = padded_size(*fitted.shape[1::-1])
    rows, columns = coloured(letterbox([fitted], size)[0].numpy(), 0).nonzero()
    found = torch.tensor([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]).float()
    placement = Placement((0, 0, width, height), fitted.shape[1::-1])
    restored = restore(Detections(found, torch.ones(1), torch.zeros(1)), placement, size)
    np.testing.assert_allclose(restored.boxes[0], [150, 90, 270, 210], atol=1.5)
    assert padded_size(640, 360) == (672, 384)


def test_a_box_a_hair_outside_the_image_does_not_stop_a_transform():
    sample = Sample(np.zeros((32, 32, 3), np.uint8), np.array([[-0.002, 4, 9, 32.002]]), np.array([1]))
    flipped = build(settings(extra("VerticalFlip"))["augmentation"])._extra(sample, np.random.default_rng(0))
    np.testing.assert_allclose(flipped.boxes, [[0, 0, 9, 28]], atol=0.01)


def flat(level, label):
    image = np.full((SIZE, SIZE, 3), level, np.uint8)
    return Sample(image, np.array([[10, 20, 30, 40]], np.float32) + 40 * label, np.array([label]))


def test_mixup_blends_two_images_about_evenly_and_keeps_the_labels_of_both():
    frames, shares = [flat(0, 0), flat(200, 1)], []
    for seed in range(400):
        image, boxes, labels = Augmentation(mixup=0.5)(frames, 0, SIZE, 1, np.random.default_rng(seed))
        assert boxes.tolist() == [frames[label].boxes[0].tolist() for label in labels]
        assert image.min() == image.max()
        assert (image.max() > 0) == (1 in labels)
        if 1 in labels:
            shares.append(image.max() / 200)
    assert len(shares) == pytest.approx(400 * 0.5 * 0.5, rel=0.25)
    assert np.mean(shares) == pytest.approx(0.5, abs=0.02)
    assert np.std(shares) == pytest.approx((1 / (4 * 65)) ** 0.5, rel=0.25)  # of Beta(32, 32)
    assert frames[0].image.max() == 0


@pytest.mark.parametrize("keys", [[], ["working_size=320"]])
def test_mixup_closes_with_the_mosaic_on_whole_frames_and_crops(keys):
    def images(mixup, epoch):
        made = job("data.object_scale=6", f"augmentation.mixup={mixup}", *keys)
        cropper = made.cropper(made.dataset.split("train"))
        data = TrainingBatches(made.frames("train"), build(made.settings.augmentation), 96, 20, 0, cropper)
        return [data.sample(epoch, index) for index in range(5)]

    pairs = list(zip(images(1, 9), images(0, 9), strict=True))
    assert all(mixed.labels[: len(plain.labels)].tolist() == plain.labels.tolist() for mixed, plain in pairs)
    assert sum(len(mixed.labels) - len(plain.labels) for mixed, plain in pairs) > 0
    for closed, plain in zip(images(1, 10), images(0, 10), strict=True):
        assert all(map(np.array_equal, closed, plain))


def test_mixup_at_zero_changes_no_id():
    assert job().id == job("~augmentation.mixup").id != job("augmentation=mixup").id
