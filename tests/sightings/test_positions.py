"""Positions against an independent calculation, and their radii against simulated errors."""

import math
from dataclasses import replace

import numpy as np
import pytest
from simulated_poses import metres_apart, seen_place, shifted

from openwater.sightings.positions import Noise, NoPosition, Pose, Position, PositionKind, locate, metres_from

SIZE, CENTRE = (3840, 2160), (1920, 1080)
POSE = Pose(54.5, -3.25, height=60, yaw=30, pitch=-40, field_of_view=70)


def random_views(count, pitches=(-100, -5), latitudes=(-89.9, 89.9)):
    random = np.random.default_rng(0)
    for _ in range(count):
        ranges = [latitudes, (-180, 180), (10, 120), (-180, 360), pitches, (-15, 15), (20, 90)]
        yield Pose(*(random.uniform(*one) for one in ranges)), tuple(random.uniform((0, 0), SIZE))


def misread(pose, random, noise):
    """What sensors with this noise record."""
    latitude, longitude = shifted(pose.latitude, pose.longitude, *random.normal(0, noise.position, 2))
    values = {
        name: random.normal(getattr(pose, name), getattr(noise, name)) for name in ("height", "pitch", "roll")
    }
    half_width = math.tan(math.radians(pose.field_of_view / 2)) / random.normal(1, noise.focal_length)
    return Pose(
        latitude,
        longitude,
        yaw=random.normal(pose.yaw, noise.yaw) % 360,
        field_of_view=2 * math.degrees(math.atan(half_width)),
        **values,
    )


def coverage(count, pitches, noise):
    """The share of true places within their radius, and how many had a position."""
    random, within = np.random.default_rng(1), []
    for pose, pixel in random_views(count, pitches):
        if isinstance(position := locate(misread(pose, random, noise), pixel, SIZE), Position):
            within.append(metres_apart(position, seen_place(pose, pixel, SIZE)) <= position.radius)
    return np.mean(within), len(within)


def test_positions_agree_with_an_earth_centred_calculation():
    flat, curved = [], []
    for pose, pixel in random_views(500):
        if isinstance(position := locate(pose, pixel, SIZE), Position):
            flat.append(metres_apart(position, seen_place(pose, pixel, SIZE)))
            if metres_apart(position, (pose.latitude, pose.longitude)) < 800:
                curved.append(metres_apart(position, seen_place(pose, pixel, SIZE, curved=True)))
    assert len(curved) > 400
    assert max(flat) < 0.01
    assert max(curved) < 0.5


@pytest.mark.parametrize(
    ("changes", "pixel", "east", "north"),
    [
        ({"yaw": 90, "pitch": -45}, CENTRE, 60, 0),
        ({"yaw": 0, "pitch": -90, "field_of_view": 90}, (3840, 1080), 60, 0),
        ({"yaw": 0, "pitch": -90, "field_of_view": 90}, (1920, 120), 0, 30),
        ({"yaw": 0, "pitch": -90, "roll": 90, "field_of_view": 90}, (3840, 1080), 0, -60),
    ],
)
def test_the_signs_of_the_angles(changes, pixel, east, north):
    position = locate(replace(POSE, **changes), pixel, SIZE)
    offset = metres_from((POSE.latitude, POSE.longitude), (position.latitude, position.longitude))
    assert offset == pytest.approx((east, north), abs=0.01)


def test_a_position_across_the_antimeridian_has_a_valid_longitude():
    position = locate(replace(POSE, longitude=179.9999, yaw=90, pitch=-45), CENTRE, SIZE)
    assert -180 < position.longitude < -179.99
    assert metres_from((54.5, 179.9999), (position.latitude, position.longitude))[0] == pytest.approx(
        60, abs=0.01
    )


@pytest.mark.parametrize("pitches", [(-90, -85), (-60, -30), (-20, -5)])
def test_the_radius_holds_the_truth_and_is_not_inflated(pitches):
    share, count = coverage(600, pitches, Noise())
    assert count > 350
    assert 0.92 < share < 0.99


def test_the_radius_grows_with_range():
    radii = [locate(replace(POSE, pitch=pitch), CENTRE, SIZE).radius for pitch in range(-90, -5, 6)]
    assert radii == sorted(radii)
    assert radii[-1] > 20 * radii[0]


@pytest.mark.parametrize(
    ("pitch", "words"), [(-4.9, "4.9° below the horizon"), (10, "10.0° above the horizon")]
)
def test_near_the_horizon_there_is_no_position(pitch, words):
    assert words in locate(replace(POSE, pitch=pitch), CENTRE, SIZE).reason


def test_the_horizon_is_judged_by_the_pixel_and_by_the_noise():
    assert isinstance(locate(replace(POSE, pitch=-20), (1920, 0), SIZE), NoPosition)
    assert isinstance(locate(replace(POSE, pitch=0), (1920, 2000), SIZE), Position)
    assert isinstance(locate(replace(POSE, pitch=-10).widened(pitch=6), CENTRE, SIZE), NoPosition)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"latitude": 149.0}, "latitude of 149"),
        ({"longitude": -181}, "longitude of -181"),
        ({"latitude": math.nan}, "latitude of nan"),
        ({"latitude": 0, "longitude": 0}, "no satellite fix"),
        ({"pitch": -900}, "pitch of -900"),
        ({"yaw": 1104}, "yaw of 1104"),
        ({"height": 60_000}, "height of 60000"),
        ({"field_of_view": 0}, "field of view of 0"),
        ({"height": -4}, "takeoff_height="),
    ],
)
def test_an_impossible_value_gives_no_position(changes, words):
    assert words in locate(replace(POSE, **changes), CENTRE, SIZE).reason


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"yaw": None}, "which way"),
        ({"pitch": None}, "which way"),
        ({"height": None}, "no height"),
        ({"field_of_view": None}, "field_of_view="),
        ({"unusable_view": "It was cropped."}, "It was cropped."),
    ],
)
def test_an_incomplete_pose_gives_the_drones_position_and_says_so(changes, words):
    position = locate(replace(POSE, **changes), (0, 0), SIZE)
    assert (position.latitude, position.longitude, position.kind) == (54.5, -3.25, PositionKind.DRONE)
    assert position.radius == pytest.approx(2.5 * math.sqrt(-2 * math.log(0.05)), rel=0.01)
    assert "drone's position" in position.note
    assert words in position.note
