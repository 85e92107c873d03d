"""Writing a data set, and reading it back."""

import json

import numpy as np
import pytest
from label_files import SCENE, edit_json, label_file, save, scene_of, snapshot, write, write_image
from PIL import Image
from pycocotools.coco import COCO

from openwater import datasets
from openwater.cli.main import main
from openwater.data.images import read_image
from openwater.data.index import NO_CLASS, Dataset, Frame, Split
from openwater.data.writers import convert
from openwater.errors import OpenwaterError

each_format = pytest.mark.parametrize("format", ["coco", "yolo"])
AWKWARD_CLASSES = ("no", "1.10", "a: b, [c]", "bouée <&>", "#x")


def random_dataset(seed, folder):
    random = np.random.default_rng(seed)
    splits = {}
    for name in ("train", "val"):
        frames = []
        for number in range(random.integers(1, 5)):
            size, count = random.integers(8, 300, 2).tolist(), random.integers(number == 0, 12)
            boxes = np.sort(random.uniform(-0.1, 1.1, (count, 2, 2)), axis=1)
            boxes = np.stack([boxes[:, 0].clip(0, 0.98), boxes[:, 1].clip(0.02, 1)], 1).reshape(-1, 4) * (
                size * 2
            )
            labels = random.integers(NO_CLASS, len(AWKWARD_CLASSES), count)
            ignored = (labels == NO_CLASS) | (random.random(count) < 0.2)
            path = write_image(folder / name / f"{number}.jpg", size)
            frames.append(
                Frame(7 * number, path.name, path, *size, boxes, labels, ignored, f"clip {name}", 12.5)
            )
        splits[name] = Split(name, frames, AWKWARD_CLASSES, tuple(range(seed % 2, 10, 2)))
    return Dataset("random", AWKWARD_CLASSES, splits)


@each_format
@pytest.mark.parametrize("seed", range(12))
def test_writing_and_reading_back_keeps_boxes(tmp_path, format, seed):
    original = random_dataset(seed, tmp_path / "in")
    convert(original, format, tmp_path / "out")
    copy = datasets.folder(tmp_path / "out")
    assert (copy.classes, copy.repairs) == (AWKWARD_CLASSES, [])
    for name, split in original.splits.items():
        # YOLO cannot tell a frame that has only ignore regions from empty sea.
        kept = [f for f in split.frames if format == "coco" or len(f.objects) or not len(f.boxes)]
        for old, new in zip(kept, copy.splits[name].frames, strict=True):
            kept = slice(None) if format == "coco" else ~old.ignored
            np.testing.assert_allclose(new.boxes, old.boxes[kept], atol=1e-3)
            assert new.labels.tolist() == old.labels[kept].tolist()
            assert new.ignored.tolist() == old.ignored[kept].tolist()
            assert new.path.read_bytes() == old.path.read_bytes()
            if format == "coco":
                assert (new.id, new.clip, new.altitude, new.pitch) == (old.id, old.clip, 12.5, None)
                assert copy.splits[name].category_ids == split.category_ids


def test_the_command_writes_what_pycocotools_reads(tmp_path):
    root, output = save("voc", tmp_path / "my data, (1)"), tmp_path / "copy"
    assert main(["convert", f"data.root={root}", f"output={output}"]) == 0
    coco = COCO(output / "annotations/instances_val.json")
    rows = [(coco.cats[a["category_id"]]["name"], a["bbox"], a["area"]) for a in coco.imgToAnns[1]]
    assert rows == [(name, [x, y, r - x, b - y], (r - x) * (b - y)) for name, x, y, r, b in SCENE["val"]["d"]]
    assert (output / "images/val" / coco.imgs[1]["file_name"]).is_file()
    assert sorted(path.name for path in output.iterdir()) == ["annotations", "images"]


def test_losing_ignore_regions_to_yolo_is_reported(tmp_path, capsys):
    root = save("coco", tmp_path / "in")
    edit_json(label_file("coco", root), lambda labels: labels["annotations"][0].update(iscrowd=1))
    assert main(["convert", f"data.root={root}", "format=yolo", f"output={tmp_path / 'out'}"]) == 0
    assert "the 1 in train become background" in capsys.readouterr().out


@each_format
def test_nothing_is_overwritten_or_written_among_the_data(tmp_path, format):
    dataset = datasets.folder(save("coco", tmp_path / "in"))
    write(tmp_path / "out" / "mine.txt", "mine")
    before = snapshot(tmp_path)
    for output, message in (
        ("out", "never overwrites"),
        ("out/mine.txt", "never overwrites"),
        ("in/x", "inside"),
    ):
        with pytest.raises(OpenwaterError, match=message):
            convert(dataset, format, tmp_path / output)
    assert snapshot(tmp_path) == before


@each_format
def test_no_file_name_leads_outside_the_output(tmp_path, format):
    root = save("coco", tmp_path / "in")

    def escaping(labels):
        for image, folder in zip(labels["images"], ("../../../", f"{tmp_path}/", "..\\..\\"), strict=True):
            image["file_name"] = folder + image["file_name"]

    edit_json(label_file("coco", root), escaping)
    before, output = snapshot(tmp_path), tmp_path / "out"
    convert(datasets.folder(root), format, output)
    assert {
        path: data for path, data in snapshot(tmp_path).items() if not path.is_relative_to(output)
    } == before
    assert scene_of(datasets.folder(output)) == SCENE


@each_format
def test_names_that_would_collide_stay_apart(tmp_path, format):
    names = ("x/y.jpg", "x_y.jpg", "x_y.png", "classes.jpg")
    labels = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
        "annotations": [{"image_id": n, "category_id": 1, "bbox": [n, 0, 9, 9]} for n in range(4)],
        "categories": [{"id": 1, "name": "boat"}],
    }
    write(tmp_path / "in/val.json", json.dumps(labels))
    expected = {n: write_image(tmp_path / "in" / name).read_bytes() for n, name in enumerate(names)}
    convert(datasets.folder(tmp_path / "in"), format, tmp_path / "out")
    frames = datasets.folder(tmp_path / "out").splits["val"].frames
    assert {frame.boxes[0, 0]: frame.path.read_bytes() for frame in frames} == expected


def test_exif_rotation_is_applied_to_the_pixels(tmp_path):
    path, exif = save("yolo", tmp_path / "in") / "images/val/d.jpg", Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(read_image(path))).save(path, exif=exif)
    convert(datasets.folder(tmp_path / "in"), "coco", tmp_path / "out")
    with Image.open(tmp_path / "out/images/val/d.png") as copy:
        assert np.array_equal(copy, read_image(path))
