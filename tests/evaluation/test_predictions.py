"""Reading the results files of other tools."""

from dataclasses import replace
from pathlib import Path

import pytest
from evaluation.test_metrics import A, random_case, record, scored
from support import frame, split

from openwater.errors import OpenwaterError
from openwater.evaluation.predictions import check_units, from_records, to_records


def test_predictions_are_matched_by_id_or_by_name():
    data = split([frame([], [], number=7), frame([], [], number=9)])
    by_id = record(A, 0.5, 1, 9)
    spellings = [
        by_id | {"image_id": "9", "category_id": 2.0},
        by_id | {"image_id": 0, "file_name": "C:\\data\\9.png"},
        by_id | {"category_id": 1, "category_name": "boat"},
    ]
    assert to_records(data, from_records(spellings, data)) == [by_id] * 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_id": 2}, "no image with id 2"),
        ({"file_name": "other.png"}, "no images are called other.png"),
        ({"category_id": 0}, "no category 0, only 1 swimmer"),
        ({"category_name": "boats"}, "Did you mean boat"),
        ({"score": float("nan")}, "finite"),
        ({"bbox": [1, 2, 3]}, "Prediction 1"),
        ({"bbox": "1234"}, "bbox is '1234'"),
        ({"score": 10**400}, "finite"),
        ({"score": None}, "score None"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(change, cause):
    with pytest.raises(OpenwaterError, match=cause):
        scored([frame([A], [0])], [record(A, 0.5) | change])


def test_a_path_finds_its_own_flights_frame():
    names = ["north/1.jpg", "south/1.jpg", "south/2.jpg"]
    data = split([replace(frame([], [], number=n), name=name) for n, name in enumerate(names, 1)])

    def image(path):
        return to_records(data, from_records([record(A, 0.5) | {"file_name": path}], data))[0]["image_id"]

    assert [image(path) for path in ("/mnt/val/north/1.jpg", r"D:\South\1.JPG", "flat/2.jpg")] == [1, 2, 3]
    for path, cause in (("1.jpg", "2 images"), ("north/2.jpg", "no images")):
        with pytest.raises(OpenwaterError, match=cause):
            image(path)


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (lambda x, y, w, h, score: ([x, y, w, h], 100 * score), "probabilities"),
        (lambda x, y, w, h, score: ([x / 640, y / 480, w / 640, h / 480], score), "fractions"),
        (lambda x, y, w, h, score: ([x, y, x + w, y + h], score), "two corners"),
    ],
)
def test_other_units_are_refused(slip, cause):
    frames, records = random_case(0)
    data, records = split(frames), [one for one in records if min(one["bbox"]) >= 0]
    check_units(from_records(records, data), data, Path("right.json"))
    for one in records:
        one["bbox"], one["score"] = slip(*one["bbox"], one["score"])
    with pytest.raises(OpenwaterError, match=cause):
        check_units(from_records(records, data), data, Path("wrong.json"))


def test_false_alarms_in_the_top_left_corner_are_scored():
    data = split([frame([[300, 200, 320, 230]], [0])])
    found = from_records([record([5, 5, 60, 50], 0.5)] * 30, data)
    assert check_units(found, data, Path("overlay.json")) is None
