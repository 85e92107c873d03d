from datetime import datetime, timedelta

import numpy as np
import pytest
from simulated_poses import shifted

from openwater.sightings.photo_groups import PhotoDetection, group_photos
from openwater.sightings.positions import NoPosition, Position, PositionKind

START = datetime(2026, 7, 1, 14, 30)


def seen(photo, east, north=0, radius=9, label="swimmer", kind=PositionKind.OBJECT, interval=2):
    time = None if interval is None else START + timedelta(seconds=interval * photo)
    return PhotoDetection(
        f"{photo}.jpg", label, Position(*shifted(54.5, 180, east, north), radius, kind, time)
    )


def test_one_object_in_three_photos_is_one_group_in_order_of_time():
    assert group_photos([seen(2, 3), seen(0, -1), seen(1, 1, 2), seen(1, 80)]) == [[1, 2, 0], [3]]


def test_a_photo_that_missed_it_does_not_divide_the_group():
    assert group_photos([seen(0, 0), seen(1, 90), seen(2, 2)]) == [[0, 2], [1]]


def test_swimmers_side_by_side_are_paired_by_their_pattern_not_by_distance():
    first, second = [seen(0, east) for east in (0, 3, 7)], [seen(1, east + 3) for east in (7, 0, 3)]
    assert group_photos(first + second) == [[0, 4], [1, 5], [2, 3]]


@pytest.mark.parametrize(
    "detections",
    [
        pytest.param([seen(0, 0), seen(0, 1)], id="one photo"),
        pytest.param([seen(0, 0), seen(1, 0, label="buoy")], id="two classes"),
        pytest.param([seen(0, 0), seen(1, 11)], id="far apart"),
        pytest.param([seen(0, 0, radius=1), seen(1, 3, radius=1)], id="apart for their radii"),
        pytest.param([seen(0, 0), seen(1, 0, radius=60)], id="a vague position"),
        pytest.param([seen(0, 0), seen(1, 0, interval=600)], id="much later"),
        pytest.param([seen(0, 0, interval=None), seen(1, 0, interval=None)], id="no times"),
        pytest.param([seen(0, 0), seen(0, 4), seen(1, 1)], id="either of two"),
        pytest.param([seen(0, 0), seen(0, 4), seen(1, 2, 2), seen(1, 2, -2)], id="another pattern"),
        pytest.param([seen(n, 0, kind=PositionKind.DRONE) for n in (0, 1)], id="the drone's position"),
        pytest.param(
            [PhotoDetection(name, "swimmer", NoPosition("None.")) for name in "ab"], id="no position"
        ),
    ],
)
def test_in_doubt_they_stay_apart(detections):
    assert group_photos(detections) == [[index] for index in range(len(detections))]


def test_a_survey_of_scattered_objects():
    """Each object is in about five photos. Each photo is off by its own GPS error, and misses a tenth."""
    random = np.random.default_rng(0)
    objects = random.uniform((0, -40), (12_000, 40), (150, 2))
    detections, truth = [], []
    for photo in range(800):
        error = random.normal(0, 2.5, 2)
        for number in np.flatnonzero(abs(objects[:, 0] - 15 * photo) < 37):
            if random.random() > 0.1:
                detections.append(seen(photo, *(objects[number] + error + random.normal(0, 0.5, 2))))
                truth.append(number)
    groups = group_photos(detections)
    assert sorted(index for group in groups for index in group) == list(range(len(detections)))
    assert len({truth[group[-1]] for group in groups}) >= 0.99 * len(set(truth))
    assert len(groups) <= 1.3 * len(set(truth))
