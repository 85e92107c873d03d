"""Each tool's export is read as it is, and an ambiguous folder is explained."""

import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from label_files import (
    CLASSES,
    SCENE,
    coco_labels,
    edit,
    edit_json,
    label_file,
    save,
    scene_of,
    snapshot,
    voc_text,
    write,
    write_image,
    yolo_text,
)

from openwater import datasets
from openwater.data.indexing.image_checks import check_images
from openwater.errors import OpenwaterError

FORMATS = ("coco", "yolo", "voc")
EVERY_IMAGE = {**SCENE["train"], **SCENE["val"]}
NAMES = "\n".join(CLASSES)


def test_one_scene_gives_the_same_index_in_each_format(tmp_path):
    read = [datasets.folder(save(format, tmp_path / format)) for format in FORMATS]
    assert [dataset.format for dataset in read] == list(FORMATS)
    for dataset in read:
        assert scene_of(dataset) == SCENE
        assert (dataset.classes, dataset.notes, dataset.detection_cap) == (CLASSES, [], 100)
        for name, split in dataset.splits.items():
            assert split.fingerprint() == read[0].splits[name].fingerprint()
            assert split.category_ids == (1, 2, 3)
            assert [frame.id for frame in split.frames] == list(range(1, len(SCENE[name]) + 1))


def roboflow_coco(root, split, images):
    labels = coco_labels(images)
    for category in labels["categories"]:
        category["supercategory"] = "boat"
    labels["categories"].insert(0, {"id": 0, "name": "boat", "supercategory": "none"})
    write(root / split / "_annotations.coco.json", json.dumps(labels))
    return root / split


def roboflow_yolo(root, split, images):
    splits = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    write(root / "data.yaml", f"{splits}nc: 3\nnames: {list(CLASSES)}\nroboflow:\n  version: 1\n")
    write(root / "README.roboflow.txt", "Sea - v1 2024-01-02\n====\n\nIt includes 4 images.\n")
    for name, rows in images.items():
        write(root / split / "labels" / f"{name}.txt", yolo_text(rows).strip())
    return root / split / "images"


def roboflow_darknet(root, split, images):
    write(root / split / "_darknet.labels", NAMES)
    for name, rows in images.items():
        write(root / split / f"{name}.txt", yolo_text(rows))
    return root / split


def roboflow_voc(root, split, images):
    for name, rows in images.items():
        write(root / split / f"{name}.xml", voc_text(name, rows))
    return root / split


def cvat_coco(root, split, images):
    write(root / "annotations" / f"instances_{split.title()}.json", json.dumps(coco_labels(images)))
    return root / "images" / split.title()


def cvat_yolo(root, split, images):
    write(root / "obj.names", NAMES)
    write(root / "obj.data", "classes = 3\ntrain = data/train.txt\n")
    write(root / f"{split}.txt", "".join(f"data/obj_{split}_data/{name}.jpg\n" for name in images))
    for name, rows in images.items():
        write(root / f"obj_{split}_data" / f"{name}.txt", yolo_text(rows))
    return root / f"obj_{split}_data"


def yolo_with_lists(root, split, images):
    names = "".join(f"  {number}: {name}\n" for number, name in enumerate(CLASSES))
    write(
        root / "sea.yml",
        f"path: C:\\gone\\sea\ntrain: train-list.txt\nval: [valid-list.txt]\nnames:\n{names}",
    )
    write(root / f"{split}-list.txt", "".join(f"./images/{name}.jpg\n" for name in images))
    for name, rows in images.items():
        if rows:
            write(root / "labels" / f"{name}.txt", yolo_text(rows))
    return root / "images"


def cvat_voc(root, split, images):
    write(root / "labelmap.txt", "# label:color_rgb\nbackground:0,0,0::\n" + "::\n".join(CLASSES))
    write(root / "ImageSets" / "Main" / f"{split}.txt", "\n".join(images))
    write(root / "ImageSets" / "Main" / f"boat_{split}.txt", "a  1\n")
    write(root / "ImageSets" / "Main" / "trainval.txt", "\n".join(EVERY_IMAGE))
    for name, rows in images.items():
        write(root / "Annotations" / f"{name}.xml", voc_text(name, rows))
        write_image(root / "SegmentationClass" / f"{name}.png")
    return root / "JPEGImages"


def ms_coco(root, split, images):
    for kind in ("instances", "captions", "person_keypoints"):
        write(root / "annotations" / f"{kind}_{split}2017.json", json.dumps(coco_labels(images)))
    return root / f"{split}2017"


EXPORTS = (
    roboflow_coco, roboflow_yolo, roboflow_darknet, roboflow_voc, cvat_coco, cvat_yolo, cvat_voc,
    yolo_with_lists, ms_coco,
)  # fmt: skip


@pytest.mark.parametrize("inside", ["", "My export (1)"])
@pytest.mark.parametrize("export", EXPORTS)
def test_exports_with_splits(tmp_path, export, inside):
    for split, images in zip(("train", "valid"), SCENE.values(), strict=True):
        folder = export(tmp_path / inside, split, images)
        for name in images:
            write_image(folder / f"{name}.jpg")
    before = snapshot(tmp_path)
    dataset = datasets.folder(tmp_path)
    assert (scene_of(dataset), dataset.classes) == (SCENE, CLASSES)
    for split in dataset.splits.values():
        check_images(split)
    assert snapshot(tmp_path) == before


def label_studio_coco(root):
    labels = coco_labels(EVERY_IMAGE, file_name="../../label-studio/media/upload/7/{}.jpg")
    labels["images"][2] |= {"width": None, "height": None}
    write(root / "result.json", json.dumps(labels))
    return root / "images"


def label_studio_yolo(root):
    write(root / "classes.txt", NAMES)
    write(root / "notes.json", json.dumps({"categories": [{"id": 0, "name": "boat"}]}))
    for name, rows in EVERY_IMAGE.items():
        write(root / "labels" / f"{name}.txt", yolo_text(rows))
    return root / "images"


def label_studio_voc(root):
    for name, rows in EVERY_IMAGE.items():
        write(root / "Annotations" / f"{name}.xml", voc_text(name, rows))
    return root / "images"


def labelimg_yolo(root):
    write(root / "classes.txt", NAMES)
    for name, rows in EVERY_IMAGE.items():
        if rows:
            write(root / f"{name}.txt", yolo_text(rows))
    return root


def labelimg_voc(root):
    for name, rows in EVERY_IMAGE.items():
        if rows:
            write(root / f"{name}.xml", voc_text("renamed since", rows))
    return root


@pytest.mark.parametrize(
    "export", [label_studio_coco, label_studio_yolo, label_studio_voc, labelimg_yolo, labelimg_voc]
)
def test_exports_without_splits(tmp_path, export):
    folder = export(tmp_path)
    for name in EVERY_IMAGE:
        write_image(folder / f"{name}.jpg")
    scene = scene_of(dataset := datasets.folder(tmp_path))
    assert scene["train"] | scene["val"] == EVERY_IMAGE
    assert (len(scene["train"]), len(scene["val"])) == (3, 1)
    assert any("no validation split" in note for note in dataset.notes)


@pytest.mark.parametrize("format", FORMATS)
def test_flights_and_splits_that_reuse_file_names_are_not_confused(tmp_path, format):
    for number, flight in enumerate(("monday", "test flight"), 1):
        save(format, tmp_path / flight, {s: {"1": [("boat", number, len(s), 20, 20)]} for s in SCENE})
    for split in datasets.folder(tmp_path).splits.values():
        assert [(f.path.parts[-4], f.path.parts[-2], *f.boxes[0, :2]) for f in split.frames] == [
            ("monday", split.name, 1, len(split.name)),
            ("test flight", split.name, 2, len(split.name)),
        ]
        assert len({frame.id for frame in split.frames}) == 2


def test_crowds_and_difficult_objects_are_ignored_for_their_own_class(tmp_path):
    edit_json(
        label_file("coco", save("coco", tmp_path / "c")), lambda d: d["annotations"][0].update(iscrowd=1)
    )
    edit(label_file("voc", save("voc", tmp_path / "v")), "<difficult>0", "<difficult>1")
    for root in ("c", "v"):
        frame = datasets.folder(tmp_path / root).splits["train"].frames[0]
        assert (frame.labels.tolist(), frame.ignored.tolist()) == ([2, 0], [True, False])


def test_two_formats_ask_for_the_key_that_settles_it(tmp_path):
    save("yolo", save("coco", tmp_path))
    with pytest.raises(OpenwaterError, match=r"(?s)data.format=coco .*instances_train.*data.format=yolo"):
        datasets.folder(tmp_path)
    assert scene_of(datasets.folder(tmp_path, format="yolo")) == SCENE
    with pytest.raises(OpenwaterError, match="Did you mean yolo"):
        datasets.folder(tmp_path, format="yollo")


def test_two_versions_of_the_labels_ask_for_the_key_that_settles_it(tmp_path):
    shutil.copy(label_file("coco", save("coco", tmp_path)), tmp_path / "annotations/train_old.json")
    with pytest.raises(OpenwaterError, match=r"instances_train.json and .*train_old.json .*data.labels="):
        datasets.folder(tmp_path)
    chosen = ["annotations/train_old.json", "annotations/instances_val.json"]
    assert scene_of(datasets.folder(tmp_path, labels=chosen)) == SCENE
    assert scene_of(datasets.folder(tmp_path / chosen[1])) == {"val": SCENE["val"]}


def test_two_folders_of_images_ask_for_the_key_that_settles_it(tmp_path):
    save("coco", tmp_path)
    shutil.copytree((tmp_path / "images").rename(tmp_path / "raw"), tmp_path / "graded")
    with pytest.raises(OpenwaterError, match=r"data.images="):
        datasets.folder(tmp_path)
    assert datasets.folder(tmp_path, images="raw").splits["val"].frames[0].path == tmp_path / "raw/val/d.jpg"


def test_two_lists_of_names_ask_for_the_key_that_settles_it(tmp_path):
    write(save("yolo", tmp_path) / "classes.txt", "no\n1.10\nx\n")
    with pytest.raises(OpenwaterError, match=r"data.names="):
        datasets.folder(tmp_path)
    assert datasets.folder(tmp_path, names="classes.txt").classes == ("no", "1.10", "x")
    assert datasets.folder(tmp_path / "data.yaml").classes == CLASSES


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    root = save("yolo", tmp_path / "data")
    (root / "images").symlink_to((root / "images").rename(tmp_path / "elsewhere"))
    (root / "labels" / "up").symlink_to(tmp_path)
    assert scene_of(datasets.folder(root)) == SCENE


@pytest.mark.parametrize("format", FORMATS)
def test_no_image_is_left_out_silently(tmp_path, format):
    write_image(save(format, tmp_path) / "unsorted" / "stray.jpg")
    dataset = datasets.folder(tmp_path)
    assert scene_of(dataset) == SCENE
    assert any("stray.jpg" in note and "left out" in note for note in dataset.notes)


@pytest.mark.parametrize("folder", ["", "absent"])
def test_no_data_says_where_to_get_some(tmp_path, folder):
    with pytest.raises(OpenwaterError, match=r"(?s)https://.*instances_train.json.*data=synthetic"):
        datasets.folder(tmp_path / folder)


def test_reading_does_not_import_torch():
    code = "import sys, openwater.datasets; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("name", ["seadronessee", "synthetic", "tpdnv"])
def test_each_config_has_its_functions_keys_and_defaults(name):
    config = yaml.safe_load((Path(__file__).parents[2] / "conf" / "data" / f"{name}.yaml").read_bytes())
    function = getattr(datasets, config.pop("_target_").rpartition(".")[2])
    if "background" in config:
        assert config["background"] == {"train": None, "val": None, "test": None}
        config["background"] = None
    defaults = {key: value.default for key, value in inspect.signature(function).parameters.items()}
    defaults.pop("divide", None)  # a function that `evaluate` passes, and no setting
    assert config == defaults
