"""A picture that has labels anywhere is never taught or offered as empty sea."""

import json
import shutil

import pytest
from label_edits import each_format
from label_files import (
    SCENE,
    coco_labels,
    edit_json,
    label_file,
    save,
    scene_of,
    voc_text,
    write,
    write_image,
    yolo_text,
)

from openwater import datasets
from openwater.data.writers import convert
from openwater.errors import OpenwaterError

BOAT = [("boat", 1, 2, 30, 40)]
OFFER = "data.background"


def notes_of(dataset):
    return "\n".join(dataset.notes)


def in_another_format(suffix, text):
    def apply(root):
        write_image(root / "images/train/x.jpg")
        return write(root / "images/train" / f"x{suffix}", text)

    return apply


def in_a_coco_file(root):
    write_image(root / "images/train/x.jpg")
    return write(root / "more.json", json.dumps(coco_labels({"x": BOAT})))


def in_another_folder(root):
    write_image(root / "images/train/x.jpg")
    return write(root / "second pass" / "0a1b2c3d-x.txt", yolo_text(BOAT))


def as_a_copy(root):
    shutil.copy(root / "images/train/a.jpg", root / "images/train/a (1).jpg")
    return label_file("yolo", root)


ELSEWHERE = {
    "VOC": in_another_format(".xml", voc_text("x", BOAT)),
    "labelme": in_another_format(".json", '{"shapes": [{"label": "boat", "points": [[1, 2], [3, 4]]}]}'),
    "a format that is not read": in_another_format(".xml", "<doc><item><bndbox/></item></doc>"),
    "COCO": in_a_coco_file,
    "labels that were not chosen": in_another_folder,
    "a copy": as_a_copy,
}


@pytest.mark.parametrize("where", ELSEWHERE)
def test_an_image_that_is_labelled_elsewhere_is_no_background(tmp_path, where):
    file = ELSEWHERE[where](save("yolo", tmp_path))
    write_image(tmp_path / "images/train/calm.jpg")
    write(tmp_path / "images/train/calm.json", '{"altitude": 30}')
    chosen = {"labels": "labels"} if where == "labels that were not chosen" else {"format": "yolo"}
    dataset = datasets.folder(tmp_path, **chosen)
    assert scene_of(dataset) == SCENE | {"train": SCENE["train"] | {"calm": []}}
    assert f"whose picture {file} labels" in notes_of(dataset)
    assert "empty background: 1 in train" in notes_of(dataset)


def test_a_twin_of_another_type_is_no_background(tmp_path):
    write_image(save("voc", tmp_path) / "images/train/a.tif")
    names = [frame.name for frame in datasets.folder(tmp_path).splits["train"].frames]
    assert names == ["a.jpg", "b.jpg", "c.jpg"]


def test_a_namesake_in_another_flight_is_still_background(tmp_path):
    save("yolo", tmp_path / "monday")
    save("voc", tmp_path / "monday")
    save("yolo", tmp_path / "friday", {"train": {"z": BOAT}})
    write_image(tmp_path / "friday/images/train/a.jpg", size=(50, 50))
    frames = datasets.folder(tmp_path, format="yolo").splits["train"].frames
    assert [len(frame.boxes) for frame in frames if frame.path.stem == "a"] == [0, 2]


def test_an_image_that_one_split_lists_and_another_labels_is_no_background(tmp_path):
    write(tmp_path / "train.json", json.dumps(coco_labels(SCENE["train"] | {"d": []})))
    write(tmp_path / "val.json", json.dumps(coco_labels(SCENE["val"])))
    for name in "abcd":
        write_image(tmp_path / "images" / f"{name}.jpg")
    assert scene_of(datasets.folder(tmp_path)) == SCENE


def only_in_trainval(root):
    save("voc", root, {"all": SCENE["train"] | SCENE["val"]})
    save("voc", root, {"more": {"x": BOAT}})
    for name, members in {"train": "a b c", "val": "d", "trainval": "a b c d x"}.items():
        write(root / "ImageSets/Main" / f"{name}.txt", members.replace(" ", "\n"))
    return {}


def in_a_file_that_was_not_chosen(root):
    save("coco", root)
    return {"labels": "annotations/instances_val.json"}


def in_a_table(root):
    write_image(save("coco", root) / "more/x.jpg")
    write(root / "more/_annotations.csv", "filename,class,xmin,ymin,xmax,ymax\nx.jpg,boat,1,2,30,40\n")
    return {}


def among_labelled_images(root):
    write_image(save("coco", root) / "images/train/x.jpg")
    return {}


def copied_elsewhere(root):
    write(root / "best/x.jpg", (save("coco", root) / "images/train/a.jpg").read_bytes())
    return {}


@pytest.mark.parametrize(
    "make",
    [only_in_trainval, in_a_file_that_was_not_chosen, in_a_table, among_labelled_images, copied_elsewhere],
)
def test_a_folder_with_labelled_images_is_not_offered_as_empty_sea(tmp_path, make):
    notes = notes_of(datasets.folder(tmp_path, **make(tmp_path)))
    assert "left out" in notes
    assert OFFER not in notes


@each_format
def test_a_folder_with_no_labels_is_offered_and_taken(tmp_path, format):
    write_image(save(format, tmp_path) / "calm/a.jpg")
    assert OFFER in notes_of(datasets.folder(tmp_path))
    assert len(datasets.folder(tmp_path, background="calm").splits["train"].frames) == 4


@pytest.mark.parametrize("labels", ["images/x.xml", "labels/x.txt", "images/all.json", "a copy"])
def test_a_background_folder_with_a_labelled_picture_is_refused(tmp_path, labels):
    root, image = save("coco", tmp_path / "data"), write_image(tmp_path / "other/images/x.jpg")
    texts = {"xml": voc_text("x", BOAT), "txt": yolo_text(BOAT), "json": json.dumps(coco_labels({"x": BOAT}))}
    if labels == "a copy":
        shutil.copy(root / "images/val/d.jpg", image)
    else:
        write(tmp_path / "other" / labels, texts[labels.split(".")[1]])
    with pytest.raises(OpenwaterError, match=r"only empty sea, but .* labels the picture in .*x\.jpg"):
        datasets.folder(root, background=image.parent)


@each_format
def test_a_split_that_loses_every_box_is_refused(tmp_path, format):
    save(format, tmp_path, SCENE | {"val": {"d": [("boat", 30, 30, 30, 30)]}})
    with pytest.raises(OpenwaterError, match=r"No box of val can be used.*no area"):
        datasets.folder(tmp_path)


def test_labels_with_no_box_are_refused_unless_they_are_for_scoring(tmp_path):
    with pytest.raises(OpenwaterError, match="hold no box"):
        datasets.folder(save("coco", tmp_path / "a", {"train": {"a": [], "b": []}}))
    assert scene_of(datasets.folder(save("coco", tmp_path / "b", {"val": {"a": []}}))) == {"val": {"a": []}}


def test_voc_boxes_outside_their_usual_place_are_read_or_refused(tmp_path):
    file = label_file("voc", save("voc", tmp_path), "d", "val")
    text = file.read_text()
    write(
        file, text.replace("</size>", "</size><objects>").replace("</annotation>", "</objects></annotation>")
    )
    assert scene_of(datasets.folder(tmp_path)) == SCENE
    write(file, text.replace("object>", "item>"))
    with pytest.raises(OpenwaterError, match=r"d\.xml: each box must be inside an <object>"):
        datasets.folder(tmp_path)


@pytest.mark.parametrize("name", ["DontCare", "dont_care", "Don't care", "do-not-care", "__ignore__"])
def test_dont_care_is_an_ignore_region(tmp_path, name):
    file = label_file("coco", save("coco", tmp_path, {"val": SCENE["val"]}), split="val")
    edit_json(file, lambda labels: labels["categories"][0].update(name=name))
    dataset = datasets.folder(tmp_path)
    [frame] = dataset.splits["val"].frames
    assert dataset.classes == ("buoy", "swimmer")
    assert (frame.labels.tolist(), frame.ignored.tolist()) == ([-1, 1, 0], [True, False, False])


def test_a_frame_with_only_a_crowd_is_not_converted_into_empty_sea(tmp_path):
    file = label_file("coco", save("coco", tmp_path / "in"))
    edit_json(file, lambda labels: labels["annotations"][2].update(iscrowd=1))
    convert(datasets.folder(tmp_path / "in"), "yolo", tmp_path / "out")
    assert list(scene_of(datasets.folder(tmp_path / "out"))["train"]) == ["a", "c"]
