"""Labels and images that contradict each other stop with the file, the line and the cause."""

import re
import shutil

import pytest
from label_edits import checked, each_format
from label_files import (
    SCENE,
    edit,
    edit_json,
    label_file,
    noise,
    save,
    scene_of,
    write,
    write_image,
)

from openwater import datasets
from openwater.data.images import read_image
from openwater.errors import OpenwaterError


def cut_off(length):
    return lambda file: write(file, file.read_bytes()[:length])


def replacing(old, new):
    return lambda file: edit(file, old, new)


def second_row(line):
    return lambda file: write(file, f"0 0.5 0.5 0.1 0.1\n{line}\n".encode("latin-1"))


def second_annotation(**values):
    return lambda file: edit_json(file, lambda labels: labels["annotations"][1].update(values))


def every_box(factor):
    def scale(labels):
        for entry in labels["annotations"]:
            entry["bbox"] = [value * factor for value in entry["bbox"]]

    return lambda file: edit_json(file, scale)


CONTRADICTIONS = [
    ("coco", cut_off(-200), r"line \d+, column \d+: the JSON is cut off"),
    ("coco", cut_off(9), "line 2.*cut off"),
    ("coco", cut_off(0), "line 1.*cut off"),
    ("coco", second_annotation(category_id=9), "annotation 2: its category_id, 9,"),
    ("coco", second_annotation(image_id=9), "annotation 2: its image_id, 9,"),
    ("coco", second_annotation(bbox=[1, 2, 3]), "annotation 2: bbox must be"),
    ("coco", second_annotation(bbox=[1, 2, 3, float("nan")]), "annotation 2: expected a number"),
    ("coco", second_annotation(category_id=None), "entry 2 of 'annotations' has no 'category_id'"),
    ("coco", replacing('"id": 2', '"id": 1'), "both have the image id 1"),
    ("coco", replacing('"buoy"', '" "'), "class 2 has no name"),
    ("coco", replacing('"annotations"', '"anotations"'), "under 'anotations', but COCO keeps"),
    ("coco", replacing('"annotations"', '"objects"'), "under 'objects', but COCO keeps"),
    ("coco", replacing('"images"', '"imgs"'), "has no 'images'. If 'imgs' is meant"),
    ("coco", replacing('"categories"', '"classes"'), "has no 'categories'"),
    ("coco", replacing('"file_name"', '"file"'), "has no 'file_name'. If 'file' is meant"),
    ("coco", replacing('"category_id"', '"cat_id"'), "has no 'category_id'. If 'cat_id' is meant"),
    ("coco", replacing('"bbox"', '"box"'), "annotation 1: bbox must be .* If 'box' is meant"),
    ("coco", every_box(10), "annotation 1.*far outside"),
    ("coco", every_box(0.01), "annotation 1.*fractions"),
    ("yolo", second_row("0 48 32 10 10"), "line 2: 48 looks like pixels"),
    ("yolo", second_row("0 4 3 10 3 10 9"), "line 2: 10 looks like pixels"),
    ("yolo", second_row("3 0.5 0.5 0.1 0.1"), "line 2: the class is 3, but .*data.yaml run from 0 to 2"),
    ("yolo", second_row("-1 0.5 0.5 0.1 0.1"), "line 2: the class is -1"),
    ("yolo", second_row("0.5 0.5 0.1 0.1 1"), "line 2: the class is 0.5"),
    ("yolo", second_row("0 0.5 0.5 0."), "line 2: expected class x y width height"),
    ("yolo", second_row("boat 0.5 0.5 0.1 0.1"), "line 2: expected a number, but found 'boat'"),
    ("yolo", second_row("0 0.5 nan 0.1 0.1"), "line 2: expected a number"),
    ("yolo", second_row("# é"), "line 2: this is not UTF-8"),
    ("voc", cut_off(-30), "line 5: the XML is cut off"),
    ("voc", cut_off(0), "line 1: the XML is cut off"),
    ("voc", replacing("<xmin>40", "<xmin>forty"), "line 5: expected a number"),
    ("voc", replacing("<xmin>40</xmin>", ""), "line 5: the object needs a <bndbox>"),
    ("voc", replacing("boat", ""), "line 5: the object has no <name>"),
    ("voc", replacing("96</width><height>64", "8</width><height>6"), "line 4.*far outside"),
]


@pytest.mark.parametrize(("format", "damage", "message"), CONTRADICTIONS)
def test_a_contradiction_names_the_file_the_line_and_the_cause(tmp_path, format, damage, message):
    file = label_file(format, save(format, tmp_path))
    damage(file)
    with pytest.raises(OpenwaterError, match=f"{re.escape(str(file))}.*{message}"):
        datasets.folder(tmp_path)


@pytest.mark.parametrize(("format", "content"), [("voc", ""), ("voc", "<annot"), ("yolo", "1 0.5")])
def test_a_split_whose_only_label_file_is_cut_off_stops(tmp_path, format, content):
    write(label_file(format, save(format, tmp_path), "d", "val"), content)
    with pytest.raises(OpenwaterError, match=r"d\.(xml|txt), line 1"):
        datasets.folder(tmp_path)


@each_format
def test_a_missing_image_is_not_replaced_by_a_namesake(tmp_path, format):
    save(format, tmp_path, {"train": SCENE["train"], "val": SCENE["train"]})
    (tmp_path / "images/val/a.jpg").unlink()
    with pytest.raises(OpenwaterError, match="missing") as error:
        checked(tmp_path)
    assert str(label_file(format, tmp_path, split="val")) in str(error.value)


@each_format
def test_a_missing_folder_of_images_is_not_replaced_by_namesakes(tmp_path, format):
    shutil.rmtree(save(format, tmp_path, SCENE | {"val": {"a": SCENE["val"]["d"]}}) / "images/val")
    with pytest.raises(OpenwaterError, match=r"val.*a\.(jpg|txt).* is missing"):
        checked(tmp_path)


@pytest.mark.parametrize("format", ["coco", "voc"])
def test_an_image_of_another_size_stops(tmp_path, format):
    write_image(save(format, tmp_path) / "images/train/a.jpg", size=(192, 128))
    with pytest.raises(OpenwaterError, match=r"a.jpg is 192×128, but .* says 96×64"):
        checked(tmp_path)
    assert scene_of(checked(tmp_path, drawn_on="upright")) == SCENE


@each_format
def test_a_file_that_is_no_image_stops(tmp_path, format):
    write(save(format, tmp_path) / "images/train/a.jpg", "<html>Not found</html>")
    with pytest.raises(OpenwaterError, match=r"a.jpg: it is damaged or not an image"):
        checked(tmp_path)


def test_a_yolo_split_that_lost_its_labels_is_not_taken_for_empty_sea(tmp_path):
    label_file("yolo", save("yolo", tmp_path), "d", "val").unlink()
    with pytest.raises(OpenwaterError, match="No val image has a label file"):
        datasets.folder(tmp_path)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_cut_off_image_is_refused_when_decoded(tmp_path, suffix):
    cut_off(-1000)(write_image(tmp_path / f"a.{suffix}", pixels=noise(0)))
    with pytest.raises(OpenwaterError, match="damaged"):
        read_image(tmp_path / f"a.{suffix}")
