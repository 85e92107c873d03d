import cv2
import numpy as np
import pytest
from support import frame, settings, split

from openwater.data.batches import EvaluationBatches
from openwater.data.corruption_kinds import (
    KINDS,
    LOOKALIKES,
    STRENGTHS,
    VERSION,
    chosen_kinds,
    rehearsed_kinds,
)
from openwater.data.corruptions import AIRLIGHT, Corruption
from openwater.data.images import encode_image
from openwater.data.samples import DecodedSamples
from openwater.data.views import Views
from openwater.errors import OpenwaterError

HEAVY = len(STRENGTHS) - 1
# Version → kind → the root mean square change to `sea` at each strength.
DAMAGE = {
    1: {
        "fog": [36.13, 60.83, 81.62],
        "glare": [33.43, 53.5, 71.31],
        "low_light": [27.42, 46.68, 60.45],
        "rain": [7.7, 13.0, 22.06],
        "motion_blur": [0.69, 1.94, 5.7],
        "noise": [3.01, 5.99, 11.96],
        "compression": [1.98, 3.92, 5.64],
    }
}


def sea(width=960, height=270, seed=0):
    """Blue water with waves, which looks the same at any size."""
    waves = np.random.default_rng(seed).normal(0, 18, (45, 160, 1)) + np.array([50, 95, 120])
    return cv2.resize(waves.clip(0, 255).astype(np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)


@pytest.fixture
def same_weather(monkeypatch):
    """For every frame, whatever its pixels."""
    monkeypatch.setattr("zlib.crc32", lambda _: 0)


def damage(image, corruption):
    return np.sqrt(np.square(corruption(image).astype(np.float32) - image).mean())


@pytest.mark.parametrize("kind", KINDS)
def test_each_strength_does_more_damage_than_the_last_and_as_much_as_its_version_did(kind, same_weather):
    light, moderate, heavy = (damage(sea(), Corruption(kind, strength)) for strength in range(3))
    assert 0 < light < moderate < heavy
    assert [light, moderate, heavy] == pytest.approx(DAMAGE[VERSION][kind], rel=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_the_pixels_follow_from_the_frame_alone(kind):
    image, corrupt = sea(), Corruption(kind, HEAVY)
    first = corrupt(image)
    corrupt(sea(seed=1))
    assert np.array_equal(image, sea())
    assert np.array_equal(corrupt(image), first)


def test_frames_get_different_weather():
    grey, lighter = (np.full((90, 320, 3), level, np.uint8) for level in (100, 101))
    rain = Corruption("rain", HEAVY)
    assert np.corrcoef(rain(grey).ravel(), rain(lighter).ravel())[0, 1] < 0.5


@pytest.mark.parametrize("kind", KINDS)
def test_a_strength_means_the_same_at_any_resolution(kind, same_weather):
    def damage_when_shrunk(image):
        clean, corrupted = (
            cv2.resize(one, (960, 270), interpolation=cv2.INTER_AREA).astype(np.float32)
            for one in (image, Corruption(kind, HEAVY)(image))
        )
        return np.sqrt(np.square(corrupted - clean).mean())

    assert damage_when_shrunk(sea(3840, 1080)) == pytest.approx(damage_when_shrunk(sea()), rel=0.15)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 700), (700, 2)])
def test_a_frame_of_any_shape_keeps_it(kind, shape):
    corrupted = Corruption(kind, HEAVY)(np.zeros((*shape, 3), np.uint8))
    assert (corrupted.shape, corrupted.dtype) == ((*shape, 3), np.uint8)


def test_fog_follows_koschmieders_law(same_weather):
    black, white = (
        np.square(Corruption("fog", 1)(np.full((90, 160, 3), level, np.uint8)) / 255) for level in (0, 255)
    )
    transmission = white - black
    assert np.median(transmission) == pytest.approx(0.5, abs=0.04)
    assert black == pytest.approx((1 - transmission) * AIRLIGHT, abs=0.01)


def test_motion_blur_has_its_length_and_leaves_an_object_on_its_label():
    image = np.zeros((101, 1920, 3), np.uint8)
    image[48:53, 98:103] = 255
    before, after = (cv2.moments(one[..., 0]) for one in (image, Corruption("motion_blur", HEAVY)(image)))
    assert (after["m10"] / after["m00"], after["m01"] / after["m00"]) == pytest.approx((100, 50), abs=0.01)
    variance_before, variance_after = ((one["mu20"] + one["mu02"]) / one["m00"] for one in (before, after))
    assert np.sqrt(12 * (variance_after - variance_before)) == pytest.approx(20, rel=0.05)


def test_noise_has_its_deviation_and_no_bias():
    noisy = Corruption("noise", 1)(np.full((100, 1920, 3), 128, np.uint8))
    assert (noisy.mean(), noisy.std()) == pytest.approx((128, 12), abs=0.2)


@pytest.mark.parametrize(
    "framing",
    [
        {"image_size": 128},
        {"image_size": 256, "views": Views(tile=128, flip=True)},
        {"image_size": 128, "fixed": (128, 128)},
        {"image_size": 64, "frame_side": 100},
    ],
    ids=["whole", "tiles", "fixed export", "pieces"],
)
def test_every_model_sees_what_a_file_of_the_corrupted_frame_would_give(framing, tmp_path):
    def inputs(name, image, corrupt=None):
        (path := tmp_path / name).write_bytes(encode_image(image, ".png"))
        frames = split([frame([], [], size=(320, 90), path=path)])
        samples = DecodedSamples(frames, framing["image_size"])
        batches = EvaluationBatches(frames, samples, **{"views": Views()} | framing, corrupt=corrupt)
        return [images.numpy().tobytes() for images, _, _ in batches[0]]

    image, corrupt = sea(320, 90), Corruption("low_light", HEAVY)
    assert inputs("a.png", image, corrupt) == inputs("b.png", corrupt(image)) != inputs("c.png", image)


def test_kinds_are_chosen_by_name():
    assert chosen_kinds("all") == chosen_kinds(["rain", "all"]) == list(KINDS)
    assert chosen_kinds(["rain", "fog", "rain"]) == ["fog", "rain"]
    assert chosen_kinds(None) == chosen_kinds([]) == []
    with pytest.raises(OpenwaterError, match="Did you mean low_light"):
        chosen_kinds("lowlight")


def test_augmentations_that_resemble_a_kind_are_recognised():
    weather = settings("augmentation=weather")["augmentation"]
    assert rehearsed_kinds(weather) == [kind for kind in KINDS if kind != "compression"]
    assert rehearsed_kinds(settings("augmentation=paper")["augmentation"]) == []
    assert rehearsed_kinds({"extra": [weather["extra"][0] | {"p": 0}]}) == []


def test_the_lookalikes_are_transforms_of_albumentations():
    import albumentations

    assert [name for name in " ".join(LOOKALIKES.values()).split() if not hasattr(albumentations, name)] == []
