"""`openwater sightings` on what `predict` really writes, and on what becomes of that afterwards."""

import json
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from inference import spots
from sightings.simulated_flights import LATITUDE, LONGITUDE, METRES_IN_A_DEGREE, SimulatedFlight, simulate

import openwater
from openwater import OpenwaterError
from openwater.cli.main import main
from openwater.inference.search_job import SearchJob
from openwater.sightings import search
from openwater.sightings.flight import read_flight
from openwater.sightings.positions import NoPosition, PositionKind

SIZE, BEST = (512, 288), 7


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return spots.write_weights(tmp_path_factory.mktemp("spots") / "model.safetensors")


@pytest.fixture(autouse=True)
def card(tmp_path, monkeypatch):
    """A video in which a swimmer is clearest in frame BEST, and a photo of a boat."""
    monkeypatch.chdir(tmp_path)
    spots.write_image(Path("card/photos/boat.png"), spots.scene(SIZE, None, (200, 100, 280, 140)))
    frames = [
        spots.scene(SIZE, (200 + 8 * n, 120, 224 + 8 * n, 144), score=0.8 if n == BEST else 0.5)
        for n in range(12)
    ]
    spots.write_video(Path("card/clip.avi"), frames)


@pytest.fixture
def predict(weights):
    def run(**keys):
        return openwater.predict(
            **{"weights": weights, "trust": [spots.__name__], "source": "card", "output": "flight"} | keys
        )

    return run


def sightings(**keys):
    return openwater.sightings(predictions="flight", **keys).flight


def assert_clean_close_up(swimmer, folder="flight"):
    """It has the original's own pixels, of the best frame."""
    left, top, right, bottom = swimmer.pictures.region
    expected = spots.scene(SIZE, (200 + 8 * BEST, 120, 224 + 8 * BEST, 144))[top:bottom, left:right]
    close_up = cv2.imread(f"{folder}/{swimmer.pictures.close_up}")[..., ::-1]
    assert close_up.shape == (224, 224, 3)
    assert np.abs(close_up.astype(int) - expected).mean() < 3
    assert close_up[112, 112, 0] > 220
    assert not swimmer.pictures.is_annotated


def as_written_by_the_first_release(folder):
    result = json.loads((folder / "result.json").read_text())
    keys = "format", "status", "model", "thresholds", "pictures", "detections", "unreadable"
    (folder / "result.json").write_text(json.dumps({key: result[key] for key in keys}))
    (folder / "sources.json").unlink()


@pytest.mark.parametrize("draw", [True, False])
def test_a_card_becomes_a_ranked_list(predict, draw, capsys, tmp_path, monkeypatch):
    predict(draw=draw)
    monkeypatch.chdir("card/photos")
    assert main(["sightings", f"predictions={tmp_path / 'flight'}"]) == 0
    monkeypatch.chdir(tmp_path)
    flight = read_flight(Path("flight"))
    swimmer, boat = flight.sightings
    assert (swimmer.category_name, swimmer.frames, swimmer.best.file_name) == ("swimmer", 12, "clip.avi")
    assert (swimmer.first.seconds, swimmer.best.frame, swimmer.last.seconds) == (0, BEST, 1.1)
    assert (boat.category_name, boat.best.file_name) == ("boat", "photos/boat.png")
    assert_clean_close_up(swimmer)
    assert cv2.imread(f"flight/{boat.pictures.frame}").shape == (*SIZE[::-1], 3)
    assert (flight.pictures, flight.unsearched, flight.notes) == (13, (), ())
    shown = capsys.readouterr().out
    assert "#1 swimmer" in shown
    assert "nobody is there" in shown
    assert sightings() == flight
    assert len(list(Path("flight/sighting-pictures").iterdir())) == 4


def test_moved_footage_is_named_and_found_again(predict):
    predict(draw=False)
    Path("card").rename("archive")
    without = sightings()
    assert [one.pictures for one in without.sightings] == [None, None]
    assert "source=PATH" in without.notes[0]
    assert "source=PATH" in without.sightings[0].position.reason
    assert_clean_close_up(sightings(source="archive").sightings[0])
    with pytest.raises(OpenwaterError, match="are kept, since the footage"):
        sightings()
    assert_clean_close_up(read_flight(Path("flight")).sightings[0])


def test_the_next_flights_card_is_not_taken_for_this_one(predict):
    predict(source="card/clip.avi", draw=False)
    Path("card/clip.avi").rename("renamed.avi")
    spots.write_video(Path("card/clip.avi"), [spots.scene(SIZE)] * 20)
    flight = sightings()
    assert flight.sightings[0].pictures is None
    assert "not the ones that were searched: clip.avi" in flight.notes[0]
    with pytest.raises(OpenwaterError, match="another size"):
        sightings(source="card")
    assert_clean_close_up(sightings(source="renamed.avi").sightings[0])


def test_a_folder_of_the_first_release_has_annotated_close_ups_until_its_source_is_given(predict):
    as_written_by_the_first_release(predict().path)
    flight = sightings()
    assert [(one.frames, one.pictures.is_annotated) for one in flight.sightings] == [(12, True), (1, True)]
    assert cv2.imread(f"flight/{flight.sightings[0].pictures.close_up}")[112, 112, 2] > 220
    assert "did not record where" in flight.notes[0]
    assert_clean_close_up(sightings(source="card").sightings[0])


def test_footage_that_is_too_small_for_its_boxes_gives_no_close_up(predict):
    as_written_by_the_first_release(predict(draw=False).path)
    spots.write_video(Path("card/clip.avi"), [spots.scene()] * 12)
    spots.write_image(Path("card/photos/boat.png"), spots.scene())
    with pytest.raises(OpenwaterError, match="not the footage of this search"):
        sightings(source="card")


def test_a_thinned_copy_does_not_stand_in_for_the_footage(predict):
    predict(frames_per_second=5, max_frames=10)
    flight = sightings(output="first")
    assert flight.sightings[0].frames == 5
    assert ["first 10 frames" in flight.unsearched[0], "left out 5" in flight.unsearched[1]] == [True, True]
    shutil.rmtree("card")
    assert sightings().sightings[0].pictures is None


def test_what_a_search_could_not_read_is_passed_on(predict):
    Path("card/damaged.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(OpenwaterError):
        predict()
    flight = sightings()
    assert (flight.status, len(flight.sightings)) == ("incomplete", 2)
    assert "damaged.jpg" in flight.unsearched[0]


def test_a_stopped_search_says_what_is_left_and_still_resumes(predict, monkeypatch):
    shutil.copy("card/clip.avi", "card/later.avi")
    record = SearchJob._record

    def stop(job, prediction):
        if prediction.picture.frame == 5:
            raise KeyboardInterrupt
        record(job, prediction)

    with monkeypatch.context() as patch:
        patch.setattr("openwater.inference.search_job.CHECKPOINT_SECONDS", 0)
        patch.setattr(SearchJob, "_record", stop)
        with pytest.raises(KeyboardInterrupt):
            predict(draw=False)
    flight = sightings()
    assert [one.frames for one in flight.sightings] == [5, 1]
    assert "clip.avi from frame 5 on, later.avi." in flight.unsearched[0]
    predict(draw=False)
    assert [one.frames for one in sightings().sightings] == [12, 12, 1]


def test_an_empty_sea_has_a_page_too(predict):
    predict(threshold=0.99)
    found = openwater.sightings(predictions="flight/predictions.json")
    assert (found.flight.sightings, found.page.is_file()) == ((), True)


def test_a_name_that_is_not_utf8_survives(predict):
    name = os.fsdecode(b"b\xf6ot.png")
    Path("card/photos/boat.png").rename(Path("card", name))
    predict(draw=False)
    assert (
        sightings().sightings[1].best.file_name
        == read_flight(Path("flight")).sightings[1].best.file_name
        == name
    )


def test_people_may_be_named(predict):
    predict(classes={"swimmer": "Schwimmhilfe", "boat": "Kajak"})
    assert "people=[NAME]" in sightings().notes[0]
    assert [one.is_person for one in sightings(people="kajak").sightings] == [True, False]
    with pytest.raises(OpenwaterError, match="Did you mean Kajak"):
        sightings(people=["Kajk"])


def test_nothing_of_anothers_is_replaced(predict):
    predict()
    predict(output="second")
    openwater.sightings(predictions="second", output="list")
    for output, message in {
        "list": "sightings of second",
        "second": "result.json",
        "card/a": "inside",
    }.items():
        with pytest.raises(OpenwaterError, match=message):
            sightings(output=output)
    Path("flight/sightings.csv").write_text("mine")
    with pytest.raises(OpenwaterError, match=r"already has a sightings\.csv"):
        sightings()


@pytest.mark.parametrize("indent", [None, 2])
def test_predictions_may_have_been_saved_by_another_program(predict, indent, monkeypatch):
    file = predict().file
    expected = sightings()
    text = json.dumps(json.loads(file.read_text())[::-1], indent=indent)
    file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    monkeypatch.setattr(search, "CHUNK", 400)
    assert sightings() == expected


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:-40], "cut off"),
        (lambda text: text[: text.rindex("}") + 1], "cut off"),
        (lambda text: "", "cut off"),
        (lambda text: text.replace("file_name", "image_id"), "not written by `predict`"),
        (lambda text: text.replace('"score": ', '"score": NaN, "was": '), "no number"),
        (lambda text: "[1, 2]", "damaged"),
    ],
)
def test_damaged_predictions_are_refused(edit, message):
    file = simulate("hover", 2, seconds=2).write(Path())["predictions"] / "predictions.json"
    file.write_text(edit(file.read_text()))
    with pytest.raises(OpenwaterError, match=message):
        sightings()
    assert not Path("flight/sightings.json").exists()


def test_a_folder_without_predictions_is_refused():
    with pytest.raises(OpenwaterError, match="output folder of `predict`"):
        openwater.sightings(predictions="card")


def test_the_position_is_the_last_that_is_known(tmp_path):
    """Straight down from 30 m, a pixel is 4.4 cm. The telemetry ends a while before the swimmer's track."""
    records = [
        {"file_name": "flight.avi", "frame": n, "seconds": n / 2, "category_name": "swimmer"}
        | {"bbox": [472 + 10 * n, 262, 16, 16], "score": 0.9 - n / 100}
        for n in range(30)
    ]
    keys = SimulatedFlight(2, np.array([(0, 0, 30, 0, -90)] * 30), records).write(tmp_path / "a", poses=True)
    table = keys["source"] / "flight.csv"
    table.write_text("\n".join(table.read_text().splitlines()[:16]))
    flight = openwater.sightings(**keys).flight
    (swimmer,) = flight.sightings
    assert (swimmer.best.frame, swimmer.last.frame, swimmer.position.kind) == (0, 29, PositionKind.OBJECT)
    assert 14 <= swimmer.located.frame < 20
    east = (swimmer.position.longitude - LONGITUDE) * METRES_IN_A_DEGREE[0]
    north = (swimmer.position.latitude - LATITUDE) * METRES_IN_A_DEGREE[1]
    assert (east, north) == pytest.approx((0.4376 * swimmer.located.frame, 0), abs=1)
    assert flight.paths[0].name == "flight.avi"
    assert read_flight(keys["predictions"]) == flight
    table.unlink()
    assert isinstance(openwater.sightings(**keys).flight.sightings[0].position, NoPosition)
