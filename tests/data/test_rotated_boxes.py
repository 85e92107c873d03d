"""A rotated box becomes the box around it, and values after a YOLO box never become corners."""

import json
import math

import cv2
import numpy as np
import pytest
from label_files import SIZE, coco_labels, scene_of, voc_text, write, write_image

from openwater import datasets
from openwater.errors import OpenwaterError

CENTRE, SIDES = (45, 30), (40, 10)
UNTURNED = ("boat", 25, 25, 65, 35)
BOX = "0 0.5 0.5 0.25 0.125"
IN_PIXELS = ("class_0", 36, 28, 60, 36)


def corners(degrees):
    return cv2.boxPoints((CENTRE, SIDES, degrees)).astype(float)


def coco(**keys):
    labels = coco_labels({"a": [UNTURNED]})
    labels["annotations"][0] |= keys
    return "labels.json", json.dumps(labels)


def voc(shape):
    text = voc_text("a", [UNTURNED])
    box = text[text.index("<bndbox>") : text.index("</object>")]
    return "a.xml", text.replace(box, shape.format(box=box))


def robndbox(angle):
    return voc(f"<robndbox><cx>45</cx><cy>30</cy><w>40</w><h>10</h><angle>{angle}</angle></robndbox>")


def dior(degrees):
    names = ("left_top", "right_top", "right_bottom", "left_bottom")
    pairs = zip(names, corners(degrees), strict=True)
    tags = "".join(f"<x_{name}>{x}</x_{name}><y_{name}>{y}</y_{name}>" for name, (x, y) in pairs)
    return voc(f"<robndbox>{tags}</robndbox><angle>{degrees}</angle>")


def spaced(points):
    return " ".join(map(str, points.flat))


def anylabeling(degrees):
    shape = {"label": "boat", "shape_type": "rotation", "points": corners(degrees).tolist()}
    return "a.json", json.dumps({"shapes": [shape | {"direction": math.radians(degrees)}]})


ROTATED = {
    "CVAT's COCO": lambda d: coco(segmentation=[], attributes={"occluded": False, "rotation": d}),
    "COCO, as text": lambda d: coco(rotation=str(d)),
    "COCO, with its outline": lambda d: coco(rotation=d, segmentation=[corners(d).ravel().tolist()]),
    "COCO, as five values": lambda d: coco(
        bbox=[*CENTRE, *SIDES, d], segmentation=corners(d).ravel().tolist()
    ),
    "COCO, as corners": lambda d: coco(bbox=corners(d).ravel().tolist()),
    "CVAT's VOC": lambda d: voc(
        f"{{box}}<attributes><attribute><name>rotation</name><value>{d}</value></attribute></attributes>"
    ),
    "roLabelImg": lambda d: robndbox(math.radians(d)),
    "DIOR's oriented boxes": dior,
    "YOLO OBB": lambda d: ("a.txt", f"0 {spaced(corners(d) / SIZE)}"),
    "YOLO OBB with a confidence": lambda d: ("a.txt", f"0 {spaced(corners(d) / SIZE)} 0.9"),
    "YOLO OBB from a tracker": lambda d: ("a.txt", f"0 {spaced(corners(d) / SIZE)} 0.9 17"),
    "DOTA": lambda d: ("a.txt", f"{spaced(corners(d))} boat 0"),
    "X-AnyLabeling": anylabeling,
}


def read(root, name, text):
    write_image(root / "val" / "a.jpg")
    write(root / "val" / name, text)
    return scene_of(datasets.folder(root))["val"]["a"]


@pytest.mark.parametrize("degrees", [0.0, 30.0, 90.0, 215.5, -60.0])
@pytest.mark.parametrize("tool", ROTATED)
def test_a_rotated_box_becomes_the_box_around_it(tmp_path, tool, degrees):
    [(_, *box)] = read(tmp_path, *ROTATED[tool](degrees))
    assert box == pytest.approx([*corners(degrees).min(axis=0), *corners(degrees).max(axis=0)], abs=1e-3)


def test_a_box_that_is_not_turned_keeps_every_digit(tmp_path):
    labels = coco(bbox=[1 / 3, 2 / 3, 10, 10], attributes={"rotation": 0.0})
    assert read(tmp_path, *labels) == [("boat", 1 / 3, 2 / 3, 1 / 3 + 10, 2 / 3 + 10)]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (coco(bbox=[45, 30, 40, 10, 0.5]), "annotation 1: .*rotated box's origin and unit"),
        (coco(rotation="left"), "annotation 1, rotation: expected a number"),
        (robndbox(45), "line 4: the angle 45 looks like degrees"),
        (("a.txt", f"{BOX} 0.3\n{BOX} 1.42"), "line 2: 1.42 is neither a confidence nor a track"),
        (("a.txt", f"{BOX} -0.3"), "line 1: -0.3 is neither"),
        (("a.txt", f"{BOX} 0.866 0.5"), "line 1: these 6 values could be a triangle"),
        (("a.txt", f"{BOX} 0.0 1.0"), "line 1: these 6 values could be a triangle"),
        (("a.txt", f"{BOX}\n{BOX} 0.7 1.0"), "line 2: these 6 values could be a triangle"),
        (("a.txt", f"{BOX} 0.9 0.8 0.7"), "line 1: these 7 values could be a triangle"),
    ],
)
def test_values_that_could_mean_two_things_are_refused(tmp_path, labels, message):
    with pytest.raises(OpenwaterError, match=message):
        read(tmp_path, *labels)


@pytest.mark.parametrize(
    "extras", ["0.9", "17", "1.0 0.0", "0.87 1", "0.87 23", "23 0.87", "0.4 0.5 2", "0.4 0.5 2 0 0 0"]
)
def test_values_after_a_yolo_box_leave_it_as_it_is(tmp_path, extras):
    assert read(tmp_path, "a.txt", f"{BOX} {extras}") == [IN_PIXELS]


def test_a_triangle_among_polygons_is_a_triangle(tmp_path):
    rows = np.array(read(tmp_path, "a.txt", "0 0 0 .5 0 .5 .5 0 .5\n0 .25 .5 .5 .5 .75 1"))
    assert rows[:, 1:].astype(float).tolist() == [[0, 0, 48, 32], [24, 32, 72, 64]]
