"""A split's name is recognised however it is joined to another word, and nothing else is taken for one."""

import json

import pytest
from label_files import SCENE, coco_labels, scene_of, voc_text, write, write_image, yolo_text

from openwater import datasets
from openwater.data.indexing.reading import read_folder

THREE = SCENE | {"test": {"e": SCENE["train"]["b"]}}
JOINED = [
    "{}Images", "{}images", "{U}IMAGES", "{T}Set", "{}set", "{}data", "images{T}", "images{}", "{}_photos",
    "{} Pictures 2", "{}-dataset", "Heridal{T}", "DOTA{}", "sea{}", "{}A", "{}_baltic", "baltic_{}_v2",
    "{}.rgb", "{}2017",
]  # fmt: skip


def named(pattern, split):
    return pattern.format(split, T=split.title(), U=split.upper())


def labelled(folder, images):
    for name, rows in images.items():
        write_image(folder / f"{name}.jpg")
        write(folder / "labels" / f"{name}.xml", voc_text(name, rows))


@pytest.mark.parametrize("pattern", JOINED)
def test_in_a_folders_name(tmp_path, pattern):
    for split, images in THREE.items():
        labelled(tmp_path / named(pattern, split), images)
    assert scene_of(datasets.folder(tmp_path)) == THREE


@pytest.mark.parametrize("pattern", JOINED)
def test_in_a_coco_files_name(tmp_path, pattern):
    for split, images in THREE.items():
        write(tmp_path / f"{named(pattern, split)}.json", json.dumps(coco_labels(images)))
    assert scene_of(read_folder(tmp_path)) == THREE


@pytest.mark.parametrize("pattern", ["{}_list", "{}list", "{}Files", "images-{}"])
def test_in_a_lists_name(tmp_path, pattern):
    for split, images in THREE.items():
        labelled(tmp_path / "images", images)
        rows = "".join(f"images/{name}.jpg images/labels/{name}.xml\n" for name in images)
        write(tmp_path / f"{named(pattern, split)}.txt", rows)
    assert scene_of(datasets.folder(tmp_path)) == THREE


@pytest.mark.parametrize(
    ("folder", "split"),
    [
        *((name, "test") for name in ("testImages", "TESTDATA", "testdev", "HeridalTest", "test_photos")),
        *((name, "val") for name in ("valset", "ValidationFrames", "imagesval")),
        *((name, "train") for name in ("TrainVal", "train_val", "trainingset")),
        *(
            (name, None)
            for name in ("latest", "contest", "valley", "naval", "interval", "Festival", "strain")
        ),
        *((name, None) for name in ("training_vessel", "TrainingVessel", "test flight", "train_test_split")),
        *((name, None) for name in ("latestImages", "trainer", "tested")),
    ],
)
def test_a_name_with_no_like_neighbour(tmp_path, folder, split):
    labelled(tmp_path / folder, SCENE["val"])
    labelled(tmp_path / "tester", SCENE["train"])
    labelled(tmp_path / "monday", SCENE["train"])
    dataset = read_folder(tmp_path)
    assert [name for name, images in scene_of(dataset).items() if "d" in images] == [split or "train"]
    assert any("name no split" in note for note in dataset.notes) == bool(split)


@pytest.mark.parametrize("pattern", ["{split}{Kind}", "{kind}/{split}_rgb", "{kind}/{split}_part1"])
def test_namesakes_keep_their_own_labels(tmp_path, pattern):
    scene = {"train": {"1": SCENE["train"]["a"]}, "val": {"1": SCENE["val"]["d"]}}
    write(tmp_path / "classes.txt", "boat\nbuoy\nswimmer")
    for split, images in scene.items():
        write_image(tmp_path / pattern.format(split=split, kind="images", Kind="Images") / "1.jpg")
        folder = tmp_path / pattern.format(split=split, kind="labels", Kind="Labels")
        write(folder / "1.txt", yolo_text(images["1"]))
    assert scene_of(datasets.folder(tmp_path)) == scene


def test_a_folders_split_outweighs_a_word_in_a_files_name(tmp_path):
    write(tmp_path / "val" / "training_vessel.json", json.dumps(coco_labels(SCENE["val"])))
    assert list(read_folder(tmp_path).splits) == ["val"]


@pytest.mark.parametrize("pattern", ["TrainingData/Sea-{}", "{}/flight_test", "train_test_split/{}"])
def test_a_folder_above_or_below_does_not_merge_the_splits(tmp_path, pattern):
    for split, images in SCENE.items():
        labelled(tmp_path / pattern.format(split), images)
    assert scene_of(read_folder(tmp_path)) == SCENE


def test_coco_files_in_one_folder_keep_their_splits_whatever_its_name(tmp_path):
    for split, images in SCENE.items():
        write(tmp_path / "boat_training" / f"instances_{split}_v2.json", json.dumps(coco_labels(images)))
    assert scene_of(read_folder(tmp_path)) == SCENE
