import json
import signal

import cv2
import numpy as np
import psutil
import pytest
from inference import spots
from inference.spots import command
from rich.console import Console
from support import result

from openwater import console
from openwater.data.images import read_image
from openwater.inference.prediction import Prediction
from openwater.inference.recording import RecordList
from openwater.inference.sources import Picture


def records(folder):
    return json.loads((folder / "predictions.json").read_bytes())


def frames_in(path):
    capture, count = cv2.VideoCapture(str(path)), 0
    while capture.grab():
        count += 1
    return count


def moving(count):
    return (spots.scene(swimmer=(16 * (n % 12), 64, 16 * (n % 12) + 32, 96)) for n in range(count))


def test_a_folder_keeps_like_names_apart_and_outlasts_a_damaged_file(weights, tmp_path, capsys):
    source, output = tmp_path / "vols, été (1)", tmp_path / "out"
    names = ["a/1.png", "b/1.bmp", "b/1.png", "é.PNG"]
    for number, name in enumerate(names):
        spots.write_image(source / name, spots.scene(swimmer=(20 * number, 60, 20 * number + 20, 72)))
    for name in ("a/2.jpg", "a/._1.png", "notes.txt", "clip.mp4"):
        (source / name).write_bytes(b"nothing")

    assert command("predict", weights=weights, source=source, output=output) == 1
    error = capsys.readouterr().err
    assert ("2.jpg" in error, "clip.mp4" in error, "._1" in error) == (True, True, False)
    assert [(one["file_name"], one["category_name"], one["bbox"]) for one in records(output)] == [
        (name, "swimmer", [20 * number, 60, 20, 12]) for number, name in enumerate(names)
    ]
    for name in names:
        assert (read_image(output / "annotated" / name) != read_image(source / name)).any()
    assert (result(output)["status"], result(output)["pictures"]) == ("incomplete", 4)


def test_evaluate_scores_what_predict_wrote_as_it_scores_the_weights(weights, data, tmp_path):
    source = data / "images" / "val"
    options = {"threshold": 0.001, "draw": "false", "precision": "fp32"}
    assert command("predict", weights=weights, source=source, output=tmp_path, **options) == 0
    assert not (tmp_path / "annotated").exists()
    for key, path in {"predictions": tmp_path / "predictions.json", "weights": weights}.items():
        assert command("evaluate", data__root=data, output=tmp_path / key, speed="false", **{key: path}) == 0
    assert result(tmp_path / "predictions")["metrics"] == result(tmp_path / "weights")["metrics"]
    assert result(tmp_path / "weights")["metrics"]["AP"] > 0.9


def test_videos_give_every_frame_in_order(weights, tmp_path):
    (source := tmp_path / "in").mkdir()
    spots.write_video(source / "a.avi", moving(10))
    spots.write_video(source / "a.avi.mp4", moving(3), "mp4v")
    output = tmp_path / "out"
    assert command("predict", weights=weights, source=source, output=output, batch_size=4) == 0
    found = [one for one in records(output) if one["file_name"] == "a.avi"]
    assert [(one["frame"], one["seconds"]) for one in found] == [(n, n / 10) for n in range(10)]
    assert [one["bbox"][0] for one in found] == pytest.approx([16 * n for n in range(10)], abs=2)
    assert sorted(map(frames_in, (output / "annotated").iterdir())) == [3, 10]


def test_a_video_that_is_cut_off_is_named_and_its_start_is_kept(weights, tmp_path, capsys):
    video = spots.write_video(tmp_path / "cut.avi", moving(40))
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert command("predict", weights=weights, source=video, output=tmp_path / "out", batch_size=64) == 1
    assert "cut.avi" in capsys.readouterr().err
    assert 5 < len(records(tmp_path / "out")) < 25


def test_ctrl_c_keeps_what_was_found(weights, tmp_path, monkeypatch):
    add = RecordList.add

    def add_then_interrupt(self, prediction):
        add(self, prediction)
        if prediction.picture.frame == 4:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(RecordList, "add", add_then_interrupt)
    video, output = spots.write_video(tmp_path / "a.avi", moving(30)), tmp_path / "out"
    assert command("predict", weights=weights, source=video, output=output) == 130
    assert (len(records(output)), result(output)["status"]) == (5, "stopped")
    assert frames_in(output / "annotated" / "a.avi.mp4") == 5


def test_nothing_is_overwritten_or_written_among_the_source(weights, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    image = spots.write_image(tmp_path / "in" / "a.png", spots.scene())
    for _ in range(2):
        assert command("predict", weights=weights, source=image, threshold="{swimmer:0.1}") == 0
    first, _ = (tmp_path / "outputs" / "predict").iterdir()
    assert command("predict", weights=weights, source=image, output=first, threshold=0.99) == 1
    assert len(records(first)) == 1
    assert command("predict", weights=weights, source="in", output="in/out") == 1
    assert "inside the source" in capsys.readouterr().err
    assert list(image.parent.iterdir()) == [image]


@pytest.mark.parametrize(
    ("source", "message"),
    [("null", "Give one image"), ("absent", "no file or folder"), (".", "no image or video")],
)
def test_a_source_that_is_not_there(weights, tmp_path, monkeypatch, capsys, source, message):
    monkeypatch.chdir(tmp_path)
    assert command("predict", weights=weights, source=source) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_terminal_gets_a_progress_bar(weights, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(console, "console", Console(force_terminal=True, force_interactive=True, width=100))
    video = spots.write_video(tmp_path / "[red]a.avi", moving(3))
    assert command("predict", weights=weights, source=video, output=tmp_path / "out") == 0
    printed = capsys.readouterr().out
    assert "[red]a.avi" in printed
    assert "3/3" in printed


def test_a_tiny_object_gets_a_large_mark_and_is_not_painted_over():
    image = np.zeros((2160, 3840, 3), np.uint8)
    boxes = np.array([[1000.0, 1000, 1008, 1008], [1000, 1070, 1008, 1078]])  # one under the other's caption
    drawn = Prediction(
        boxes, np.array([0.5, 0.5]), np.array([0, 0]), spots.CLASSES, Picture(image)
    ).annotated()
    assert not image.any()
    assert not drawn[1000:1008, 1000:1008].any()
    assert np.ptp(np.flatnonzero(drawn[1074].any(1))) > 3840 / 50


@pytest.mark.slow
def test_memory_is_flat_over_5000_frames(weights, tmp_path, monkeypatch):
    add, resident = RecordList.add, {}

    def add_and_measure(self, prediction):
        add(self, prediction)
        if prediction.picture.frame in (500, 4999):
            resident[prediction.picture.frame] = psutil.Process().memory_info().rss

    monkeypatch.setattr(RecordList, "add", add_and_measure)
    video = spots.write_video(tmp_path / "long.avi", moving(5000))
    assert command("predict", weights=weights, source=video, output=tmp_path / "out") == 0
    assert len(records(tmp_path / "out")) == 5000
    assert resident[4999] - resident[500] < 5e6  # the frames between them take 500 MB
