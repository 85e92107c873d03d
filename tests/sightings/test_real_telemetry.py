"""Positions from real drones' files. `pytest -s` prints the figures of docs/positions.md."""

import json
from itertools import combinations

import cv2
import numpy as np
import pytest
from simulated_poses import earth_centred, metres_apart

from openwater.sightings.photo_groups import PhotoDetection, group_photos
from openwater.sightings.positions import Position, locate
from openwater.sightings.telemetry.lookup import Telemetry, TelemetryOptions

SUBTITLES = {
    "air2s.srt": ("drone", 41.4247, 2.2341),
    "mavic_air2.srt": ("drone", 41.4207, 2.1622),
    "mavic_mini.SRT": ("drone", 48.0771, -121.7458),
    "mavic_pro.SRT": ("drone", -20.2533, 149.0251),
    "p4_rtk.SRT": ("object", -34.2385, -58.8498),  # 189 m from the drone, on a bearing of 110°
    "broken_empty.SRT": "is empty",
    "broken_incomplete.SRT": "order of latitude and longitude",
    "matrice_300.srt": "order of latitude and longitude",
    "p4p_sample.SRT": "order of latitude and longitude",
    "mavic_2_style.SRT": "no subtitle times",
}


def centre_of_view(file, **options):
    telemetry = Telemetry(TelemetryOptions(field_of_view=70, **options))
    return locate(telemetry.pose(file.with_suffix(".MP4"), (1920, 1080), 0.4, 12), (960, 540), (1920, 1080))


def test_every_subtitle_file_is_read_or_refused_with_its_cause(dji_srt):
    assert {file.name for file in dji_srt.iterdir()} - {"LICENSE"} == set(SUBTITLES)
    for name, expected in SUBTITLES.items():
        found = centre_of_view(dji_srt / name)
        if isinstance(expected, str):
            assert expected in found.reason
        else:
            assert (found.kind, found.latitude, found.longitude) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "order", "place"),
    [
        ("matrice_300.srt", "latitude_first", (36.6146, -6.1120)),
        ("p4p_sample.SRT", "longitude_first", (47.4692, 8.2090)),
        ("broken_incomplete.SRT", "longitude_first", (-34.7383, -58.4563)),
    ],
)
def test_the_key_settles_the_others(dji_srt, name, order, place):
    assert metres_apart(centre_of_view(dji_srt / name, coordinate_order=order), place) < 0.01


def test_a_ground_feature_has_one_position_in_three_photos(dji_photos):
    """The features are those that SIFT matches consistently between all three."""
    photos = sorted(dji_photos.glob("*.JPG"))
    images = [cv2.imread(str(photo), cv2.IMREAD_GRAYSCALE) for photo in photos]
    points, descriptors = zip(
        *(cv2.SIFT_create().detectAndCompute(image, None) for image in images), strict=True
    )

    def matches(first, second):
        pairs = cv2.BFMatcher().knnMatch(descriptors[first], descriptors[second], k=2)
        return {best.queryIdx: best.trainIdx for best, other in pairs if best.distance < 0.6 * other.distance}

    to_second, to_third, onwards = matches(0, 1), matches(0, 2), matches(1, 2)
    features = [(n, m, to_third[n]) for n, m in to_second.items() if onwards.get(m, -1) == to_third.get(n)]
    telemetry, size, spreads = Telemetry(TelemetryOptions()), images[0].shape[::-1], []
    for feature in features:
        seen = zip(photos, points, feature, strict=True)
        positions = [locate(telemetry.pose(photo, size), found[n].pt, size) for photo, found, n in seen]
        spreads.append(max(metres_apart(a, (b.latitude, b.longitude)) for a, b in combinations(positions, 2)))
        detections = [PhotoDetection(str(n), "rock", position) for n, position in enumerate(positions)]
        assert group_photos(detections) == [[0, 1, 2]]
    print(f"{len(spreads)} features, {min(spreads):.1f} to {max(spreads):.1f} m")
    assert len(spreads) >= 10
    assert max(spreads) < 5


def test_a_buoy_stays_in_its_place(official_val):
    """In each of these clips, one buoy is within 100 m of the drone."""
    file = official_val / "instances_val.json"
    labels = json.loads(file.read_bytes())
    images = {image["id"]: image for image in labels["images"]}
    clips = {
        f"NorthSea_{name}.MP4": []
        for name in ("Fri_DJI_0112", "Fri_DJI_0113", "Fri_DJI_0114", "Sat_DJI_0129")
    }
    telemetry = Telemetry(TelemetryOptions(file, field_of_view=70), [official_val / clip for clip in clips])
    for label in labels["annotations"]:
        image, (left, top, width, height) = images[label["image_id"]], label["bbox"]
        if label["category_id"] == 5 and (clip := image["source"].get("video")) in clips:
            size, frame = (image["width"], image["height"]), image["source"]["frame_no"]
            pose = telemetry.pose(official_val / clip, size, frame / 30, frame)
            position = locate(pose, (left + width / 2, top + height / 2), size)
            if (
                isinstance(position, Position)
                and metres_apart(position, (pose.latitude, pose.longitude)) < 100
            ):
                clips[clip].append(position)
    for clip, positions in clips.items():
        points = np.array([earth_centred(one.latitude, one.longitude) for one in positions])
        scatter = np.linalg.norm(points - np.median(points, axis=0), axis=1)
        median, most = np.percentile(scatter, [50, 90])
        within = np.mean(scatter < [one.radius for one in positions])
        radius = np.median([one.radius for one in positions])
        print(
            f"{clip}: {len(points)} boxes, {median:.1f} m, {most:.1f} m, {within:.0%} within {radius:.0f} m"
        )
        assert len(points) > 25
        assert median <= 6
        assert most <= 12
