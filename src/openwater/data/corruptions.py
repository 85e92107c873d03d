"""Simulated weather and camera faults, for measuring robustness. None of them moves an object.

Lengths are in the pixels of a frame whose long side is REFERENCE_SIDE, and scale with the frame, so a
strength means the same at any resolution. Light is mixed as the square of a pixel's value, which is close
to sRGB's curve. A change to any pixel must raise `corruption_kinds.VERSION`.
"""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import cv2
import numpy as np
import simplejpeg
from numpy.random import Generator

from openwater.data.images import fitted_size

REFERENCE_SIDE = 1920
ROWS_AT_ONCE = 32  # as floats, so that they stay in the processor's cache

TO_LIGHT = np.square(np.arange(256, dtype=np.float32) / 255)
TO_NORMAL = np.array([NormalDist().inv_cdf((byte + 0.5) / 256) for byte in range(256)], np.float32)

# As light, where 1 is the sensor's white.
AIRLIGHT = (0.50, 0.53, 0.56)
RAIN_GREY = (0.42, 0.45, 0.48)
SUNLIGHT = (2.0, 1.94, 1.8)
TWILIGHT = (0.75, 0.9, 1.15)  # of daylight


@dataclass(frozen=True)
class Corruption:
    kind: str
    strength: int  # an index of STRENGTHS

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Its random draws follow from the frame's pixels alone, and are the same at every strength."""
        simulate, amounts = SIMULATIONS[self.kind]
        random = np.random.default_rng([zlib.crc32(image[::8, ::8].tobytes()), *self.kind.encode()])
        return simulate(image, amounts[self.strength], random)


def _fog(image: np.ndarray, transmission: float, random: Generator) -> np.ndarray:
    """Koschmieder's law. The fog is patchy, and the top of a frame is further away than the bottom."""
    width, height = _size(image, 96)
    distance = np.linspace(1.2, 0.8, height)[:, None] * np.exp(0.15 * _patches((width, height), 20, random))
    return _veil(image, 1 - transmission**distance, AIRLIGHT)


def _glare(image: np.ndarray, spread: float, random: Generator) -> np.ndarray:
    """The sun's glitter: a bright patch, in which the waves' crests flash, and flare over the whole frame.

    `spread` is the patch's standard deviation, as a share of the frame's long side.
    """
    width, height = size = _size(image)
    x, y = random.uniform((0.15, 0), (0.85, 0.6)) * size
    across, down = (
        np.exp(-0.5 * ((np.arange(length, dtype=np.float32) - np.float32(middle)) / deviation) ** 2)
        for length, middle, deviation in (
            (width, x, spread * REFERENCE_SIDE),
            (height, y, 1.3 * spread * REFERENCE_SIDE),
        )
    )
    patch = np.outer(down, across)

    grey = _resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size).astype(np.float32)
    crests = cv2.blur(grey, (3, 3)) - cv2.blur(grey, (25, 25))
    crests /= 1.25 * cv2.blur(np.abs(crests), (101, 101)) + 1  # to about unit variance
    ripples = _resize(_normal((max(height // 2, 1), max(width // 3, 1)), random), size)
    facing_the_sun = 0.6 * crests.clip(max=2) + ripples
    flashes = (facing_the_sun - (4.2 - 3.2 * np.sqrt(patch))).clip(0, 1)
    bloom = cv2.GaussianBlur(flashes, (0, 0), 2)
    return _veil(image, 0.08 * spread + 0.14 * patch + 0.45 * flashes + 0.3 * bloom, SUNLIGHT)


def _low_light(image: np.ndarray, stops: float, random: Generator) -> np.ndarray:
    """Blue twilight. The camera's gain makes up for half of the lost stops, and amplifies the shot noise."""
    exposure = 2 ** (-stops / 2) * np.array(TWILIGHT)
    dimmed = cv2.multiply(image, (*np.sqrt(exposure), 0))
    return _noise(dimmed, 2 * 2 ** (stops / 4), random)


def _rain(image: np.ndarray, amount: float, random: Generator) -> np.ndarray:
    """Streaks of near drops, the haze of far ones, and drops on the lens. An `amount` of 1 is a downpour."""
    width, height = size = _size(image)
    streak_draws, lens_draws = random.spawn(2)
    # Seen from above, drops fall away from the camera, towards one point below the frame.
    vanishing_point = random.uniform((0.1, 1.5), (0.9, 3)) * size
    draws = streak_draws.random((round(amount * width * height / 700), 3))
    starts, nearness = draws[:, :2] * (width, height + 80) - (0, 80), draws[:, 2] ** 3
    ways = vanishing_point - starts
    ends = starts + ways * ((20 + 70 * nearness) / np.linalg.norm(ways, axis=1))[:, None]
    streaks = np.zeros((height, width), np.uint8)
    for start, end, near in zip(starts.astype(int), ends.astype(int), nearness, strict=True):
        cv2.line(streaks, start, end, 40 + 60 * near, 1 + (near > 0.5), cv2.LINE_AA)
    cover = 0.12 * amount + cv2.GaussianBlur(streaks, (0, 0), 0.8) / np.float32(255)
    wet = _veil(image, cover, RAIN_GREY)
    for x, y, share in lens_draws.random((round(16 * amount), 3)):
        radius = (20 + 45 * share) * _scale(image)
        _defocus(wet, x * wet.shape[1], y * wet.shape[0], radius)
    return wet


def _defocus(image: np.ndarray, x: float, y: float, radius: float) -> None:
    """In place: a drop on the lens, which is far out of focus, and catches some of the sky."""
    rows, columns = (
        np.arange(max(int(middle - radius), 0), min(int(middle + radius) + 1, length))
        for middle, length in ((y, image.shape[0]), (x, image.shape[1]))
    )
    behind = image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    weight = (2.5 * (1 - np.hypot(columns - x, rows[:, None] - y) / radius)).clip(0, 0.85)[..., None]
    blurred = cv2.blur(behind, (2 * round(radius / 4) + 1,) * 2)
    behind[:] = (behind + weight * (0.9 * blurred + 25 - behind)).round()


def _motion_blur(image: np.ndarray, length: float, random: Generator) -> np.ndarray:
    """A straight, even movement during the exposure, centred on where the labels have each object."""
    length *= _scale(image)
    reach, angle = math.ceil(length / 2) + 1, random.uniform(0, math.pi)
    path = np.linspace(-length / 2, length / 2, 16 * reach)[:, None]
    across, down = (
        (1 - np.abs(np.arange(-reach, reach + 1) - path * part)).clip(min=0)
        for part in (math.cos(angle), math.sin(angle))
    )
    return cv2.filter2D(image, -1, down.T @ across / len(path))


def _noise(image: np.ndarray, deviation: float, random: Generator) -> np.ndarray:
    """Shot noise, whose deviation is the same at all levels once the camera has taken light's square root.

    A smaller frame's pixels each gather more light, and so are less noisy.
    """
    scale = min(_scale(image), 1)
    width, height = _size(image, round(scale * REFERENCE_SIDE))
    # Demosaicing spreads one sensor site's noise over the colours, so they are correlated.
    mixing = deviation * scale * (np.eye(3) + 0.5) / math.sqrt(2.75)
    grain = cv2.transform(_normal((height, width, 3), random), mixing)
    grain = np.rint(grain, out=grain).astype(np.int16)
    grain = cv2.resize(grain, image.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    return cv2.add(image, grain, dtype=cv2.CV_8U)


def _compression(image: np.ndarray, quality: int, random: Generator) -> np.ndarray:
    """A downlink that is short of bandwidth: JPEG, at the reference size whatever the camera's is."""
    sent = simplejpeg.encode_jpeg(_resize(image, _size(image)), quality, colorsubsampling="420")
    return _resize(simplejpeg.decode_jpeg(sent), (image.shape[1], image.shape[0]))


# Kind → its function, and that function's amount at each strength.
SIMULATIONS: dict[str, tuple[Callable[[np.ndarray, Any, Generator], np.ndarray], tuple[float, ...]]] = {
    "fog": (_fog, (0.75, 0.5, 0.25)),
    "glare": (_glare, (0.1, 0.2, 0.35)),
    "low_light": (_low_light, (2, 4, 6)),
    "rain": (_rain, (0.25, 0.5, 1)),
    "motion_blur": (_motion_blur, (5, 10, 20)),
    "noise": (_noise, (6, 12, 24)),
    "compression": (_compression, (40, 20, 10)),
}


def _veil(image: np.ndarray, cover: np.ndarray, colour: tuple[float, float, float]) -> np.ndarray:
    """Replaces a share of the scene's light by `colour`. `cover` is a map of that share, of any size."""
    cover = _resize(cover.astype(np.float32, copy=False), (image.shape[1], image.shape[0]))
    veiled, colours = np.empty(image.shape, np.uint8), np.full((image.shape[1], 3), colour, np.float32)
    for top in range(0, len(image), ROWS_AT_ONCE):
        rows = slice(top, top + ROWS_AT_ONCE)
        light = cv2.LUT(image[rows], TO_LIGHT)
        light += cv2.cvtColor(cover[rows], cv2.COLOR_GRAY2RGB) * (colours - light)
        veiled[rows] = cv2.convertScaleAbs(np.sqrt(light), alpha=255)
    return veiled


def _normal(shape: tuple[int, ...], random: Generator) -> np.ndarray:
    """Standard normal draws in 256 steps, which take a fraction of the time."""
    return cv2.LUT(random.integers(256, size=shape, dtype=np.uint8), TO_NORMAL)


def _patches(size: tuple[int, int], extent: int, random: Generator) -> np.ndarray:
    """A smooth map of about unit variance, whose patches are `extent` pixels across."""
    coarse = _normal((size[1] // extent + 2, size[0] // extent + 2), random)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def _scale(image: np.ndarray) -> float:
    return float(max(image.shape[:2]) / REFERENCE_SIDE)


def _size(image: np.ndarray, long_side: int = REFERENCE_SIDE) -> tuple[int, int]:
    return fitted_size(image.shape[1], image.shape[0], long_side)


def _resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    shrinks = size[0] < image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
