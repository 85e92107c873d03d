"""labelme and X-AnyLabeling, DOTA and MOT give the same index as the other formats."""

import json
import re

import pytest
from label_edits import checked
from label_files import CLASSES, SCENE, SIZE, edit, edit_json, save, scene_of, write, write_image

from openwater import datasets
from openwater.errors import OpenwaterError


def rectangle(name, left, top, right, bottom):
    return {"label": name, "shape_type": "rectangle", "points": [[right, top], [left, bottom]], "flags": {}}


def labelme(path, shapes):
    size = {"imageWidth": SIZE[0], "imageHeight": SIZE[1], "imageData": None}
    return write(path, json.dumps({"shapes": shapes, "imagePath": f"..\\old\\{path.stem}.jpg", **size}))


def save_labelme(root):
    for split, images in SCENE.items():
        for name, rows in images.items():
            labelme(
                write_image(root / split / f"{name}.jpg").with_suffix(".json"), [rectangle(*r) for r in rows]
            )
    return root / "train" / "a.json"


def save_dota(root):
    for split, images in SCENE.items():
        for name, rows in images.items():
            write_image(root / split / "images" / f"{name}.png")
            text = "".join(f"{x} {y} {r} {y} {r} {b} {x} {b} {label} 0\n" for label, x, y, r, b in rows)
            write(
                root / split / "labelTxt-v1.0" / f"{name}.txt", f"imagesource:GoogleEarth\ngsd:null\n{text}"
            )
    return root / "train" / "labelTxt-v1.0" / "a.txt"


def save_mot(root):
    for split, images in SCENE.items():
        sequence, text = root / split / f"{split[0]}-bay", ""
        for frame, rows in enumerate(images.values(), 1):
            write_image(sequence / "img1" / f"{frame:06}.jpg")
            for label, x, y, r, b in rows:
                text += f"{frame},7,{x},{y},{r - x},{b - y},1,{CLASSES.index(label) + 1},0.5\n"
        write(sequence / "gt/gt.txt", text)
        write(sequence / "gt/labels.txt", "\n".join(CLASSES))
        write(sequence / "det/det.txt", "1,-1,5,5,9,9,0.4,-1,-1,-1\n")
        write(sequence / "seqinfo.ini", "[Sequence]\nimDir=img1\n")
    return root / "train/t-bay/gt/gt.txt"


SAVERS = {"labelme": save_labelme, "dota": save_dota, "mot": save_mot}
SPELLINGS = {
    "plain": lambda text: text,
    "from Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
    "tabs": lambda text: text.replace(" ", "\t").replace(",", ",\t"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("format", SAVERS)
def test_the_scene_is_read(tmp_path, format, spelling):
    file = SAVERS[format](tmp_path)
    write(file, SPELLINGS[spelling](file.read_text()))
    dataset = checked(tmp_path)
    assert (dataset.format, dataset.classes, dataset.repairs) == (format, CLASSES, [])
    assert [list(images.values()) for images in scene_of(dataset).values()] == [
        list(images.values()) for images in SCENE.values()
    ]


@pytest.mark.parametrize("format", SAVERS)
def test_originals_that_were_left_beside_a_conversion_raise_no_question(tmp_path, format):
    SAVERS[format](tmp_path / "raw")
    save("yolo", tmp_path / "converted")
    assert scene_of(datasets.folder(tmp_path)) == SCENE
    assert datasets.folder(tmp_path, format=format, images="raw").format == format


@pytest.mark.parametrize(
    ("format", "old", "new", "message"),
    [
        ("labelme", '"imageData": null}', "", "line 1.*cut off"),
        ("labelme", '"shapes"', '"figures"', "'shapes' must be a list"),
        ("labelme", '"boat"', '" "', "shape 2: it has no 'label'"),
        ("labelme", "[80, 8], ", "", "shape 2: 'points' must be two or more"),
        ("labelme", "[80, 8]", '[80, "x"]', "shape 2: expected a number"),
        ("labelme", "rectangle", "star", "shape 1: the shape_type 'star'"),
        ("dota", " 40 30 boat 0", "", "line 4: expected DOTA's"),
        ("dota", "40 8", "forty 8", "line 4: expected a number"),
        ("mot", ",40,22,1,1,0.5", "", "line 2: expected MOT's"),
        ("mot", ",40,8,", ",40,,", "line 2: expected a number"),
        ("mot", ",40,8,", ',"1,040",8,', "line 2: .*thousands separators"),
        ("mot", ",40,8,", ",1,040,8,", "line 2: .*thousands separators"),
        ("mot", "22,1,1,", "22,1,4,", "line 2: the class is 4"),
        ("mot", "2,7,", "9,7,", "frame 9, whose image is missing"),
    ],
)
def test_a_fault_names_the_file_the_place_and_the_cause(tmp_path, format, old, new, message):
    edit(file := SAVERS[format](tmp_path), old, new)
    with pytest.raises(OpenwaterError, match=f"{re.escape(str(file))}.*{message}"):
        datasets.folder(tmp_path)


def test_each_labelme_shape(tmp_path):
    shapes = [
        {"label": "buoy", "shape_type": "circle", "points": [[20, 20], [23, 24]]},
        {"label": "boat", "points": [[1, 5], [9, 2], [4, 8]]},
        {"label": "boat", "shape_type": "polygon", "group_id": 0, "points": [[30, 5], [35, 5], [30, 9]]},
        {"label": "boat", "shape_type": "polygon", "group_id": 0, "points": [[40, 7], [45, 7], [40, 12]]},
        {"label": "bow", "shape_type": "point", "group_id": 0, "points": [[31, 6]]},
        rectangle("_background_", 31, 6, 32, 7),
        rectangle("boat", 50, 5, 55, 9) | {"difficult": True},
        rectangle("__ignore__", 60, 5, 65, 9),
    ]
    labelme(write_image(tmp_path / "val/a.jpg").with_suffix(".json"), shapes)
    write(tmp_path / "labels.txt", "__ignore__\n_background_\nbuoy\nboat\n")
    dataset = datasets.folder(tmp_path)
    assert dataset.classes == ("buoy", "boat")
    assert scene_of(dataset)["val"]["a"] == [
        ("buoy", 15, 15, 25, 25),
        ("boat", 1, 2, 9, 8),
        ("boat", 30, 5, 45, 12),
    ]
    assert dataset.splits["val"].frames[0].labels[3:].tolist() == [1, -1]


def test_an_image_that_labelme_marks_only_with_a_point_is_no_empty_sea(tmp_path):
    point = {"label": "swimmer", "shape_type": "point", "points": [[5, 5]]}
    edit_json(save_labelme(tmp_path), lambda labels: labels.update(shapes=[point]))
    assert list(scene_of(datasets.folder(tmp_path))["train"]) == ["b", "c"]
    with pytest.raises(OpenwaterError, match="Draw rectangles"):
        datasets.folder(tmp_path, labels="train/a.json")


def test_dotas_difficult_objects_and_names_of_several_words(tmp_path):
    write_image(tmp_path / "val/images/a.png")
    rows = ("海上 buoy", "ship 1", "ship 2", "storage tank 0")
    text = "".join(f"{x} 1 30 1 30 9 {x} 9 {row}\n" for x, row in enumerate(rows))
    write(tmp_path / "val/labelTxt/a.txt", text)
    dataset = datasets.folder(tmp_path)
    assert dataset.classes == ("ship", "storage tank", "海上 buoy")
    assert dataset.splits["val"].frames[0].ignored.tolist() == [False, True, True, False]


def sequence(root, names, text):
    for name in names:
        write_image(root / "val/img1" / f"{name}.jpg")
    write(root / "val/gt/gt.txt", text)
    return datasets.folder(root)


@pytest.mark.parametrize(
    ("names", "frame", "meant"),
    [
        (["000001", "000003", "000004"], 3, "000003"),
        (["8", "9", "10"], 10, "10"),
        (["frame_000000", "frame_000001", "frame_000002"], 2, "frame_000001"),
        (["DJI_0045", "DJI_0050", "DJI_0051"], 2, "DJI_0050"),
        (["bay", "cove", "pier"], 3, "pier"),
    ],
)
def test_which_image_a_mot_frame_is(tmp_path, names, frame, meant):
    scene = scene_of(sequence(tmp_path, names, f"{frame},1,1,2,3,4,1,1,1"))["val"]
    assert scene == {name: [("class_1", 1, 2, 4, 6)] if name == meant else [] for name in names}


def test_mot_frames_that_could_be_counted_in_two_ways_are_refused(tmp_path):
    with pytest.raises(OpenwaterError, match="do not say which image is which frame"):
        sequence(tmp_path, ["DJI_0001", "DJI_0003", "DJI_0004"], "3,1,1,2,3,4,1,1,1")


@pytest.mark.parametrize(
    ("endings", "classes", "labels"),
    [(("1,1,1", "0,9,1"), ("class_1",), [0, -1]), (("1,4.4,5.5,0", "0,-1,-1,-1"), ("object",), [0, 0])],
)
def test_mot_rows_that_are_flagged_0_are_ignored(tmp_path, endings, classes, labels):
    dataset = sequence(tmp_path, ["000001"], "1,1,1,2,3,4,{}\n1,2,9,2,3,4,{}".format(*endings))
    [frame] = dataset.splits["val"].frames
    assert (dataset.classes, frame.labels.tolist(), frame.ignored.tolist()) == (
        classes,
        labels,
        [False, True],
    )


def test_a_mot_file_from_a_spreadsheet(tmp_path):
    dataset = sequence(tmp_path, ["000001"], "frame;id;x;y;w;h\r\n1;1;1,5;2;3;4\r\n;;;;;\r\n")
    assert scene_of(dataset) == {"val": {"000001": [("object", 1.5, 2, 4.5, 6)]}}


def test_a_mot_sequence_is_one_clip_with_its_empty_frames(tmp_path):
    save_mot(tmp_path)
    assert [frame.clip for frame in datasets.folder(tmp_path).splits["train"].frames] == ["t-bay"] * 3
