"""Grouping through a video, against flights whose tracks are known."""

import numpy as np
import pytest
from sightings.simulated_flights import ROUTES, SIZE, SimulatedFlight, ground_to_picture, simulate

import openwater
from openwater.sightings.camera_motion import Motion, MotionMeter, is_plausible, to_pixels, to_units, warp
from openwater.sightings.positions import Pose
from openwater.sightings.repeats import without_repeats
from openwater.sightings.tracker import Tracker


def group(flight, folder, keys=None, **footage):
    return openwater.sightings(**flight.write(folder, **footage), **keys or {}).flight.sightings


def counts(folder, fps, seconds, objects, seeds=1, **footage):
    total = 0
    for number, route in enumerate([*ROUTES] * seeds):
        flight = simulate(route, fps, seconds, objects, seed=100 + number)
        total = total + flight.count(group(flight, folder / str(number), **footage))
    return total


@pytest.mark.parametrize(
    ("fps", "seconds", "objects", "footage"),
    [
        (2, 30, 20, {}),
        (30, 5, 10, {}),
        (2, 6, 3, {"pictures": True}),
        (2, 15, 3, {"poses": True}),
        pytest.param(30, 40, 3, {"pictures": True}, marks=pytest.mark.slow),
        pytest.param(2, 40, 20, {"pictures": True}, marks=pytest.mark.slow),
    ],
)
def test_nearly_every_object_has_about_one_sighting(fps, seconds, objects, footage, tmp_path):
    objects, _, marked, sightings = counts(tmp_path, fps, seconds, objects, **footage)
    assert marked >= 0.99 * objects
    assert sightings <= 1.3 * objects


def staged(fps, *objects):
    """Each object is its class, its score, and its left edge in each frame that shows it."""
    records = [
        {"file_name": "flight.avi", "frame": frame, "seconds": round(frame / fps, 3), "object": number}
        | {"category_name": name, "bbox": [left, 300, 16, 16], "score": score}
        for number, (name, score, lefts) in enumerate(objects)
        for frame, left in lefts.items()
    ]
    frames = max(record["frame"] for record in records) + 1
    return SimulatedFlight(fps, np.array([(0, 0, 30, 0, -90)] * frames), records)


def still(left, frames):
    return dict.fromkeys(frames, left)


@pytest.mark.parametrize("fps", [2, 30])
def test_two_people_side_by_side_stay_two_while_the_camera_pans(fps, tmp_path):
    generator = np.random.default_rng(fps)
    is_seen = generator.random((2, 8 * fps)) > 0.1
    is_seen[:, 0] = True  # until both have been seen, a step from one to the other may be the camera's
    frames = [np.flatnonzero(seen).tolist() for seen in is_seen]
    lefts = [{n: start + 90 * n / fps for n in seen} for start, seen in zip((50, 70), frames, strict=True)]
    found = group(staged(fps, ("swimmer", 0.9, lefts[0]), ("swimmer", 0.6, lefts[1])), tmp_path)
    assert [(one.score, one.frames) for one in found] == [(0.9, len(frames[0])), (0.6, len(frames[1]))]


@pytest.mark.parametrize("fps", [2, 30])
def test_two_people_who_are_never_seen_together_stay_two(fps, tmp_path):
    first, second = still(400, range(3 * fps)), still(560, range(3 * fps, 6 * fps))
    found = group(staged(fps, ("swimmer", 0.9, first), ("swimmer", 0.6, second)), tmp_path)
    assert [one.frames for one in found] == [3 * fps] * 2


def test_two_people_who_are_detected_in_turns_stay_two(tmp_path):
    first, second = still(400, range(0, 60, 2)), still(430, range(1, 60, 2))
    found = group(staged(30, ("swimmer", 0.9, first), ("swimmer", 0.6, second)), tmp_path)
    assert [one.frames for one in found] == [30, 30]


@pytest.mark.parametrize("fps", [2, 30])
def test_two_people_who_change_places_unseen_each_keep_a_close_up(fps, tmp_path):
    before, after = range(2 * fps), range(5 * fps, 7 * fps)
    people = still(400, before) | still(440, after), still(440, before) | still(400, after)
    flight = staged(
        fps, ("buoy", 0.5, still(100, range(7 * fps))), *(("swimmer", 0.5, one) for one in people)
    )
    for record in flight.records:  # the second is always the clearer
        record["score"] += 0.3 * (record["object"] == 2)
    objects, _, marked, _ = flight.count(group(flight, tmp_path))
    assert marked == objects == 3


def test_two_people_side_by_side_are_followed_by_a_slow_search(tmp_path):
    flight = staged(0.5, ("swimmer", 0.9, still(400, range(8))), ("swimmer", 0.6, still(440, range(8))))
    assert [one.frames for one in group(flight, tmp_path)] == [8, 8]


def test_who_leaves_the_picture_is_not_who_enters_it(tmp_path):
    leaving, entering = ({start + n: 20 + 150 * n for n in range(7)} for start in (0, 7))
    found = group(staged(2, ("swimmer", 0.9, leaving), ("swimmer", 0.6, entering)), tmp_path)
    assert [(one.first.frame, one.last.frame) for one in found] == [(0, 6), (7, 13)]


@pytest.mark.parametrize(
    ("boxes", "labels", "kept"),
    [
        ([(0, 0, 20, 20), (2, 2, 16, 16)], [0, 0], [0]),
        ([(0, 0, 20, 20), (2, 2, 16, 16)], [0, 1], [0, 1]),
        ([(0, 0, 20, 20), (8, 0, 28, 20)], [0, 0], [0, 1]),  # shoulder to shoulder
        ([(0, 0, 90, 90), (2, 2, 16, 16)], [0, 0], [0, 1]),
        ([(0, 0, 40, 20), (0, 0, 20, 20), (20, 0, 40, 20)], [0, 0, 0], [0, 2]),  # a box around two
        ([(0, 0, 20, 20), (20, 0, 40, 20), (0, 0, 40, 20)], [0, 0, 0], [0, 1]),
    ],
)
def test_only_a_second_box_on_the_same_object_is_a_repeat(boxes, labels, kept):
    assert without_repeats(boxes, labels) == kept


def test_a_swimmer_is_not_absorbed_by_what_else_is_there(tmp_path):
    found = group(staged(2, ("buoy", 0.9, still(400, [0, 1, 3, 4])), ("swimmer", 0.1, {2: 400})), tmp_path)
    assert [(one.category_name, one.frames) for one in found] == [("swimmer", 1), ("buoy", 4)]


@pytest.mark.parametrize("fps", [2, 30])
@pytest.mark.parametrize(("gap", "keys", "count"), [(3, {}, 1), (7, {}, 2), (7, {"max_gap": 10}, 1)])
def test_a_short_gap_is_bridged(fps, gap, keys, count, tmp_path):
    lefts = still(400, range(2 * fps)) | still(410, range((2 + gap) * fps, (4 + gap) * fps))
    assert len(group(staged(fps, ("swimmer", 0.9, lefts)), tmp_path, keys)) == count


def test_a_turn_during_a_gap_is_followed_by_the_picture(tmp_path):
    flight = staged(10, ("swimmer", 0.9, still(700, range(10)) | still(244, range(30, 40))))
    flight.poses = flight.poses.astype(float)
    flight.poses[:, 0] = np.interp(range(40), [10, 30], [0, 20])  # 20 m are 457 px
    assert len(group(flight, tmp_path / "blind")) == 2
    assert len(group(flight, tmp_path / "seeing", pictures=True)) == 1


def test_ranks_go_by_evidence_over_time_with_people_first(tmp_path):
    flight = staged(
        30,
        ("boat", 0.99, still(100, range(300))),
        ("swimmer", 0.05, {7: 250}),
        ("swimmer", 0.95, {90: 400}),
        ("swimmer", 0.3, still(550, range(300))),
        ("swimmer", 0.8, still(700, range(90))),
    )
    found = group(flight, tmp_path)
    assert [(one.number, one.score) for one in found] == [(1, 0.8), (2, 0.3), (3, 0.95), (4, 0.05), (5, 0.99)]
    assert sum(one.frames for one in found) == len(flight.records)


def test_a_close_up_names_those_who_were_missed_in_its_frame(tmp_path):
    flight = staged(
        10,
        ("buoy", 0.5, {10: 400}),
        ("swimmer", 0.9, still(350, range(8))),
        ("swimmer", 0.8, still(470, range(15, 25))),
        ("swimmer", 0.7, still(800, range(5, 12))),
        ("swimmer", 0.6, still(50, range(8))),
    )
    keys = flight.write(tmp_path, poses=True)
    (keys["source"] / "flight.csv").unlink()  # its noise would move the boxes
    found = openwater.sightings(**keys).flight.sightings
    neighbours = {found[one.number - 1].score: one for one in found[-1].neighbours}
    assert {score: one.is_detected for score, one in neighbours.items()} == {
        0.9: False,
        0.8: False,
        0.7: True,
    }
    assert [neighbours[score].box[0] for score in (0.9, 0.8)] == pytest.approx([350, 470], abs=5)


@pytest.mark.parametrize("seed", range(3))
def test_any_detections_at_any_pace_each_get_one_track(seed):
    """A failure here would end a live search."""
    generator, tracker, seconds = np.random.default_rng(seed), Tracker(SIZE), 0
    for _ in range(200):
        seconds += generator.choice([-0.01, 0, 0.03, 0.03, 0.5, 0.5, 4])
        corners = generator.uniform(0, SIZE, (generator.choice([0, 1, 2, 30]), 2))
        boxes = np.hstack([corners, corners + generator.choice([0, 10, 500], corners.shape)])
        wild = np.eye(3) + generator.normal(0, 0.3, (3, 3))
        motion = Motion(wild / wild[2, 2], 0.01) if generator.random() < 0.3 and is_plausible(wild) else None
        numbers = tracker.update(seconds, boxes, np.zeros(len(boxes)), motion is not None, motion)
        assert len(set(numbers)) == len(boxes)
        assert np.isfinite(tracker.expected_boxes()).all()


def test_a_frame_with_too_many_detections_is_refused(tmp_path):
    with pytest.raises(openwater.OpenwaterError, match="higher threshold"):
        group(staged(2, *[("swimmer", 0.1, {0: left}) for left in range(2001)]), tmp_path)


@pytest.mark.parametrize("by_picture", [True, False])
def test_measured_motion_is_that_of_the_sea(by_picture):
    poses = np.array([(0, 0, 30, 10, -40), (2, 4, 30, 20, -40)])
    flight, meter = SimulatedFlight(1000, poses, []), MotionMeter()
    for frame, (east, north, height, yaw, pitch) in enumerate(poses):
        pose = Pose(54 + north / 111_305, 7 + east / 65_576, height, yaw, pitch, field_of_view=70)
        motion = meter.measure(SIZE, *((flight.picture(frame), None) if by_picture else (None, pose)))
    pixels = np.array([(400, 150), (800, 200), (500, 400)])
    truth = warp(ground_to_picture(*poses[1]) @ np.linalg.inv(ground_to_picture(*poses[0])), pixels)
    moved = to_pixels(warp(motion.homography, to_units(pixels, SIZE)), SIZE)
    assert moved == pytest.approx(truth, abs=4 if by_picture else 0.1)
