"""Rejected close-ups become background, and nothing that may be a person does."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sightings.reviewed import FRAME_SIZE, SEA, flight_of, save_decisions, sighting, written
from support import trained

import openwater
from openwater import OpenwaterError
from openwater.cli.main import main
from openwater.data import samples
from openwater.data.images import GREY, read_image
from openwater.sightings.flight import Neighbour


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def negatives(flight, decisions, **keys):
    folder = written(Path("vol, (1)"), flight)
    return openwater.negatives(sightings=folder, decisions=save_decisions(folder, flight, decisions), **keys)


def sheets(made):
    return [read_image(file) for file in sorted(made.path.glob("*.png"))]


def count_pixels(made, colour, tolerance=12):
    return sum(int((abs(sheet - np.array(colour)).max(2) <= tolerance).sum()) for sheet in sheets(made))


def beside(box, is_detected=True):
    return sighting(1, neighbours=(Neighbour(number=2, box=box, is_detected=is_detected),)), sighting(2)


def test_only_rejected_close_ups_are_written_at_their_frames_scale():
    decisions = {1: "confirmed", 2: "rejected", 3: "other", 5: "rejected", 6: "rejected"}
    made = negatives(flight_of(*map(sighting, range(1, 7))), decisions)
    assert made.sightings == [2, 5, 6]
    assert [sheet.shape[1::-1] for sheet in sheets(made)] == [FRAME_SIZE] * 2
    assert count_pixels(made, SEA) == 3 * 224 * 224
    assert count_pixels(made, [GREY] * 3, 0) == 2 * 640 * 360 - 3 * 224 * 224


def test_no_pixel_of_another_sighting_is_written():
    random = np.random.default_rng(0)
    crowded = []
    for number in range(1, 61):
        corners, sizes = random.uniform((170, 40), (430, 300), (4, 2)), random.uniform(4, 30, (4, 2))
        boxes = np.hstack([corners, corners + sizes]).tolist()
        others = (Neighbour(number=61 + i, box=tuple(box), is_detected=i > 0) for i, box in enumerate(boxes))
        crowded.append(sighting(number, neighbours=tuple(others)))
    flight = flight_of(*crowded, *map(sighting, range(61, 65)))
    made = negatives(flight, dict.fromkeys(range(1, 61), "rejected") | {61: "confirmed", 62: "other"})
    assert len(made.sightings) > 30
    assert sorted([*made.sightings, *made.left_out]) == list(range(1, 61))
    assert max(sheet[..., 0].max() for sheet in sheets(made)) == GREY  # the others are red
    areas = np.array([negative["area"] for negative in made.result["negatives"]])
    assert ((areas[:, :2] <= (300, 170)) & (areas[:, 2:] >= (312, 180))).all()
    assert count_pixels(made, SEA, 30) == (areas[:, 2:] - areas[:, :2]).prod(1).sum()


def test_a_sheet_holds_the_very_pixels_of_its_area():
    flight = flight_of(*beside((200, 70, 220, 90)))
    folder = written(Path("bay"), flight, sea=np.random.default_rng(0).integers(256, size=(360, 640, 3)))
    made = openwater.negatives(sightings=folder, decisions=save_decisions(folder, flight, {1: "rejected"}))
    assert made.result["negatives"][0]["area"] == [230, 63, 418, 287]
    assert (sheets(made)[0][:224, :188] == read_image(folder / "close-ups/1.jpg")[:, 36:]).all()


def test_a_rejected_repeat_of_another_sighting_is_left_out_unless_that_is_rejected_too():
    flight = flight_of(*beside((302, 171, 315, 182)))
    made = negatives(flight, {1: "rejected"})
    assert made.left_out == {1: "It lies too near #2, which is not rejected."}
    assert sheets(made) == []
    assert negatives(flight, {1: "rejected", 2: "rejected"}).sightings == [1, 2]


def test_a_sighting_without_a_close_up_is_named():
    assert negatives(flight_of(sighting(1, pictures=None)), {1: "rejected"}).left_out == {
        1: "It has no close-up."
    }


def test_a_close_up_from_the_annotated_copy_is_left_out():
    marked = sighting(1, pictures=replace(sighting(1).pictures, is_annotated=True))
    assert "marks drawn in" in negatives(flight_of(marked), {1: "rejected"}).left_out[1]


def test_a_changed_decision_takes_its_negative_away():
    flight = flight_of(*map(sighting, range(1, 4)))
    before = negatives(flight, dict.fromkeys(range(1, 4), "rejected"))
    after = negatives(flight, {1: "rejected", 2: "confirmed"})
    assert before.path == after.path
    assert count_pixels(after, SEA) == 224 * 224


def test_another_flights_negatives_are_kept():
    negatives(flight_of(sighting(1)), {1: "rejected"}, output="sea")
    with pytest.raises(OpenwaterError, match="Choose another output"):
        negatives(flight_of(sighting(1, file_name="b.mp4")), {1: "rejected"}, output="sea")
    assert len(list(Path("sea").glob("*.png"))) == 1


@pytest.mark.parametrize(
    ("other", "sea"),
    [(sighting(1, frames=39), SEA), (sighting(1, name="boat"), SEA), (sighting(1), (0, 90, 90))],
    ids=["another grouping", "another class", "other footage under the same names"],
)
def test_decisions_about_other_sightings_are_refused(other, sea):
    flight = flight_of(sighting(1))
    decisions = save_decisions(written(Path("a"), flight), flight, {1: "rejected"})
    with pytest.raises(OpenwaterError, match="about other sightings"):
        openwater.negatives(sightings=written(Path("b"), flight_of(other), sea), decisions=decisions)
    assert not Path("outputs").exists()


def test_decisions_outlast_a_corrected_position_and_an_editor():
    flight = flight_of(sighting(1))
    decisions = save_decisions(written(Path("a"), flight), flight, {1: "rejected"})
    decisions.write_text(json.dumps(json.loads(decisions.read_text()), indent=1), "utf-8-sig", newline="\r\n")
    moved = replace(flight.sightings[0].position, latitude=-33.9)
    folder = written(Path("b"), flight_of(sighting(1, moved)))
    assert openwater.negatives(sightings=folder, decisions=decisions).sightings == [1]


@pytest.mark.parametrize("name", ["sightings.json", "sightings.kml", "frames", "absent.json"])
def test_another_file_in_place_of_the_decisions_is_refused(name):
    folder = written(Path("a"), flight_of(sighting(1)))
    with pytest.raises(OpenwaterError, match="Save decisions"):
        openwater.negatives(sightings=folder / "review.html", decisions=folder / name)


def test_training_takes_them_as_background(scenes, monkeypatch, capsys):
    flight = flight_of(*beside((302, 171, 315, 182)), sighting(3))
    decisions = save_decisions(written(Path("é, 1"), flight), flight, {1: "rejected", 3: "rejected"})
    assert main(["negatives", "sightings=é, 1", f"decisions={decisions}"]) == 0
    printed = capsys.readouterr()
    assert "#1 is left out. It lies too near #2" in printed.out + printed.err
    decoded = []
    monkeypatch.setattr(samples, "read_image", lambda path: decoded.append(path.name) or read_image(path))
    trained(
        "runs", *scenes(lambda labels: None), "data.limit=null", "data.background.train=outputs/negatives"
    )
    assert "negatives-0001.png" in decoded
