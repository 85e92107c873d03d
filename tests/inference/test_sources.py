"""Every file and page of a folder is searched or named."""

import json
import os
import weakref

import pytest
from inference import spots
from inference.footage import encode
from inference.spots import command
from PIL import Image
from support import result

import openwater
from openwater.errors import OpenwaterError
from openwater.inference import predictor, prefetch


def save(path, kind=None, lefts=(40,)):
    first, *rest = (Image.fromarray(spots.scene(swimmer=(left, 60, left + 20, 72))) for left in lefts)
    path.parent.mkdir(parents=True, exist_ok=True)
    first.save(path, kind, **({"save_all": True, "append_images": rest} if rest else {}))


@pytest.fixture
def search(weights, tmp_path):
    def run(source=tmp_path / "card"):
        status = command("predict", weights=weights, source=source, output=tmp_path / "out")
        found = json.loads((tmp_path / "out" / "predictions.json").read_bytes())
        return status, found, result(tmp_path / "out")

    return run


def test_media_that_cannot_be_read_is_named(search, tmp_path, capsys):
    card, unreadable = tmp_path / "card", ["2.DNG", "3.heic", "4.CR3", "5.braw", "FILE6.CHK", "day2/1.dng"]
    save(card / "1.JPG")
    for name in [*unreadable, "1.DNG"]:
        save(card / name, "TIFF")
    (card / "1.SRT").write_text("telemetry")
    status, _, written = search()
    assert (status, written["status"], written["pictures"]) == (1, "incomplete", 1)
    assert [problem["file_name"] for problem in written["unsearched"]] == unreadable
    error = capsys.readouterr().err
    assert [name for name in [*unreadable, "1.DNG", "1.SRT"] if name in error] == unreadable
    assert "does not read .heic" in error


def test_a_twin_needs_only_a_note(search, tmp_path, capsys):
    card = tmp_path / "card"
    save(card / "1.JPG")
    save(card / "1.dng", "TIFF")
    (card / "2.LRF").write_bytes(encode(card / "2.MP4", count=3).read_bytes())
    status, _, written = search()
    assert (status, written["pictures"]) == (0, 4)
    assert [note.split()[0] for note in written["notes"]] == ["1.dng", "2.LRF"]
    assert "1.dng" in capsys.readouterr().out


def test_the_twin_of_a_damaged_photo_is_not_excused(search, tmp_path):
    save(tmp_path / "card" / "1.DNG", "TIFF")
    (tmp_path / "card" / "1.JPG").write_bytes(b"nothing")
    _, _, written = search()
    assert ([one["file_name"] for one in written["unsearched"]], written["notes"]) == (["1.JPG", "1.DNG"], [])


def test_a_raw_photo_alone_is_not_searched_by_its_thumbnail(weights, tmp_path):
    save(tmp_path / "1.DNG", "TIFF")
    for source in (tmp_path, tmp_path / "1.DNG"):
        with pytest.raises(OpenwaterError, match=r"does not read \.dng"):
            list(openwater.load(weights, trust=[spots.__name__]).stream(source))


def test_whatever_our_libraries_read_is_searched(search, tmp_path):
    card, names = tmp_path / "card", ["FILE0001.CHK", "a.avif", "a.gif", "a.jp2", "a.ppm"]
    for name in names:
        save(card / name, "JPEG" if name.endswith("CHK") else None)
    encode(card / "a.m2ts", count=5)
    encode(card / "a.mp4", count=5).rename(card / "recovered")
    status, found, written = search()
    assert (status, written["pictures"]) == (0, 15)
    assert [(one["file_name"], one["bbox"]) for one in found if "frame" not in one] == [
        (name, pytest.approx([40, 60, 20, 12], abs=2)) for name in names
    ]
    assert len(list((tmp_path / "out" / "annotated").iterdir())) == 7


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.png", "a.webp"])
def test_every_page_is_searched(search, weights, tmp_path, name):
    lefts = [20, 60, 100, 140, 180]
    save(tmp_path / "card" / name, lefts=lefts)
    status, found, written = search()
    assert (status, written["pictures"]) == (0, 5)
    assert [one["page"] for one in found] == [1, 2, 3, 4, 5]
    assert [one["bbox"][0] for one in found] == pytest.approx(lefts, abs=2)
    assert len(list((tmp_path / "out" / "annotated").iterdir())) == 5
    stream = openwater.load(weights, trust=[spots.__name__]).stream(tmp_path / "card" / name)
    assert [prediction.picture.page for prediction in stream] == [1, 2, 3, 4, 5]


def test_a_closed_folder_and_a_dead_link_do_not_stop_the_rest(search, tmp_path, monkeypatch):
    card, scandir = tmp_path / "card", os.scandir
    save(card / "closed" / "1.png")
    save(card / "open" / "1.png")
    (card / "day3").symlink_to(tmp_path / "gone")

    def refuse(path):  # file modes do not stop root
        if str(path).endswith("closed"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    status, found, written = search()
    assert (status, [one["file_name"] for one in found]) == (1, ["open/1.png"])
    assert [problem["file_name"] for problem in written["unsearched"]] == ["closed", "day3"]
    assert "Permission denied" in written["unreadable"][0]


def test_a_picture_that_cannot_be_searched_spares_its_batch(weights, tmp_path, monkeypatch):
    real, errors = predictor.search, []

    def refuse_the_second(*arguments):
        if "2.png" in [fitted.picture.source for fitted in arguments[-1]]:
            raise OpenwaterError("2.png is too crowded.")
        return real(*arguments)

    monkeypatch.setattr(predictor, "search", refuse_the_second)
    for number in (1, 2, 3):
        save(tmp_path / f"{number}.png")
    stream = openwater.load(weights, trust=[spots.__name__], batch_size=3).stream(tmp_path, errors.append)
    assert [prediction.picture.source for prediction in stream] == ["1.png", "3.png"]
    assert [error.file_name for error in errors] == ["2.png"]


def test_very_large_pictures_are_in_memory_one_at_a_time(search, tmp_path, monkeypatch):
    read, images, alive = predictor.read_image, [], []

    def read_and_count(*arguments):
        alive.append(sum(image() is not None for image in images))
        images.append(weakref.ref(image := read(*arguments)))
        return image

    monkeypatch.setattr(predictor, "read_image", read_and_count)
    for module in (predictor, prefetch):
        monkeypatch.setattr(module, "MOST_BYTES", 1000)
    for number in range(4):
        save(tmp_path / "card" / f"{number}.png")
    assert (search()[0], alive) == (0, [0] * 4)
