"""Files as people really save them, spelt differently or slightly defective, give the same boxes."""

import json
import re
import unicodedata

import cv2
import numpy as np
import pytest
from label_edits import FORMATS, checked, each_format, respell, rows, val_entries, val_json, xml
from label_files import (
    CLASSES,
    SCENE,
    SIZE,
    label_file,
    save,
    scene_of,
    write,
    yolo_text,
)
from PIL import Image, ImageOps

from openwater import datasets
from openwater.data.images import read_image
from openwater.errors import OpenwaterError


def upper_case_extensions(root):
    for file in [file for file in root.rglob("*") if file.is_file()]:
        file.rename(file.with_suffix(file.suffix.upper()))


def macos_litter(root):
    for file in [file for file in root.rglob("*") if file.is_file()]:
        write(file.with_name(f"._{file.name}"), b"\0\5\26\7\xff")
        write(root / "__MACOSX" / file.relative_to(root), b"\0\5\26\7\xff")


def valid_for_val(root):
    for path in list(root.rglob("*val*")):
        path.rename(path.with_name(path.name.replace("val", "valid")))


def polygon(line):
    label, x, y, w, h = map(float, line.split())
    return " ".join(map(str, [int(label), x - w / 2, y, x, y - h / 2, x + w / 2, y, x, y + h / 2]))


def other_category_ids(labels):
    for entry in labels["categories"]:
        entry["id"] = 90 - 7 * entry["id"]
    for entry in labels["annotations"]:
        entry["category_id"] = 90 - 7 * entry["category_id"]


def named_category_ids(labels):
    for entry in labels["annotations"]:
        entry["category_id"] = f"id-{entry['category_id']}"
    for entry in labels["categories"]:
        entry["id"] = f"id-{entry['id']}"


def unused_parent(labels):
    children = [category | {"supercategory": "things"} for category in labels["categories"]]
    labels["categories"] = [{"id": 0, "name": "things", "supercategory": "none"}, *children]


def outline(entry):
    x, y, w, h = entry["bbox"]
    return {"bbox": [], "segmentation": [[x, y, x + w, y, x + w, y + h]]}


ANY_FORMAT = {
    "byte-order mark": respell(lambda text: "\ufeff" + text),
    "CRLF": respell(lambda text: text.replace("\n", "\r\n")),
    "CR": respell(lambda text: text.replace("\n", "\r")),
    "tabs": respell(lambda text: text.replace(" ", "\t")),
    "blank lines": respell(lambda text: "\n" + text.replace("\n", " \n\n")),
    "upper-case extensions": upper_case_extensions,
    "._ files": macos_litter,
    "valid for val": valid_for_val,
}
SPELLINGS = {
    "coco": {
        **ANY_FORMAT,
        "ids as strings": val_entries(
            "annotations", lambda a: {k: str(a[k]) for k in ("category_id", "image_id")}
        ),
        "ids as floats": val_entries("annotations", lambda a: {"category_id": float(a["category_id"])}),
        "ids that are words": val_json(named_category_ids),
        "ids with gaps that differ between splits": val_json(other_category_ids),
        "unused parent": val_json(unused_parent),
        "names in other case": val_entries("categories", lambda c: {"name": c["name"].title() + " "}),
        "decimal commas": val_entries("annotations", lambda a: {"bbox": [f"{v},0" for v in a["bbox"]]}),
        "confidence": val_entries("annotations", lambda a: {"score": 0.5, "iscrowd": "0"}),
        "polygons": val_entries("annotations", outline),
        "backslashes": val_entries("images", lambda i: {"file_name": "images\\val\\" + i["file_name"]}),
        "stale folders": val_entries("images", lambda i: {"file_name": "D:/old/train/" + i["file_name"]}),
        "size 0×0": val_entries("images", lambda i: {"width": 0, "height": 0}),
        "keys in another style": respell(
            lambda text: re.sub(r'_(\w)(?=\w*":)', lambda letter: letter[1].upper(), text)
        ),
        "HIT-UAV's keys": respell(
            lambda text: text.replace("file_name", "filename").replace("annotations", "annotation")
        ),
        "keys in upper case": respell(lambda text: re.sub(r'"\w+":', lambda key: key[0].upper(), text)),
        "size as text": val_entries("images", lambda i: {"width": "96", "height": 64.0}),
    },
    "yolo": {
        **ANY_FORMAT,
        "0.0 as a class": rows(lambda line: line.replace(" ", ".0 ", 1)),
        "commas": rows(lambda line: line.replace(" ", ",")),
        "commas and spaces": rows(lambda line: line.replace(" ", ", ")),
        "decimal commas": rows(lambda line: line.replace(".", ",")),
        "semicolons and decimal commas": rows(lambda line: line.replace(".", ",").replace(" ", ";")),
        "exponents": rows(lambda line: " ".join(f"{float(value):e}" for value in line.split())),
        "confidence": rows(lambda line: line + " 0.87"),
        "polygons among boxes": rows(lambda line: polygon(line) if line[0] == "0" else line),
        "polygons with a confidence": rows(lambda line: polygon(line) + " 0.87"),
        "backslashes": respell(lambda text: text.replace("/", "\\")),
        "stale folders": respell(lambda text: text.replace("images/", "/content/old/images/")),
    },
    "voc": {
        **ANY_FORMAT,
        "floats": xml(r">(\d+)<", r">\1.0<"),
        "decimal commas": xml(r"(m..>\d+)<", r"\1,0<"),
        "padding": xml(r">(\w+)<", r">\n \1 <"),
        "size 0×0": xml(r"(width|height)>\d+", r"\1>0"),
        "no size": xml(r"<size>.*</size>", ""),
        "stale folders and backslashes": xml("<filename>", r"<filename>C:\\old\\"),
        "confidence": xml("</name>", "</name><confidence>0.9</confidence>"),
        "parts": xml("</name>", "</name><part><name>x</name><bndbox><xmin>1</xmin></bndbox></part>"),
        "polygons": xml(
            r"<bndbox><xmin>(\d+)\D+(\d+)\D+(\d+)\D+(\d+)</ymax></bndbox>",
            r"<polygon><x1>\1</x1><y1>\2</y1><x2>\3</x2><y2>\2</y2><x3>\3</x3><y3>\4</y3></polygon>",
        ),
    },
}


@pytest.mark.parametrize(("format", "kind"), [(f, kind) for f in FORMATS for kind in SPELLINGS[f]])
def test_another_spelling_gives_the_same_boxes(tmp_path, format, kind):
    SPELLINGS[format][kind](save(format, tmp_path))
    dataset = checked(tmp_path)
    assert (scene_of(dataset), dataset.classes, dataset.repairs) == (SCENE, CLASSES, [])


def test_each_split_keeps_its_own_category_ids(tmp_path):
    val_json(other_category_ids)(save("coco", tmp_path))
    splits = datasets.folder(tmp_path).splits
    assert (splits["train"].category_ids, splits["val"].category_ids) == ((1, 2, 3), (83, 76, 69))


def test_yolo_classes_are_matched_by_name_across_splits(tmp_path):
    (save("yolo", tmp_path) / "data.yaml").unlink()
    write(tmp_path / "labels/train/classes.txt", "\n".join(CLASSES))
    write(tmp_path / "labels/val/classes.txt", "\n".join(CLASSES[::-1]))
    write(tmp_path / "labels/val/d.txt", yolo_text(SCENE["val"]["d"], CLASSES[::-1]))
    assert scene_of(datasets.folder(tmp_path)) == SCENE


@each_format
def test_names_in_any_script_and_either_unicode_form(tmp_path, format):
    name, boxes = "Bodensee früh 海.v2", SCENE["val"]["d"]
    save(format, tmp_path, SCENE | {"val": {name: boxes}})
    decomposed = unicodedata.normalize("NFD", name)
    (tmp_path / f"images/val/{name}.jpg").rename(tmp_path / f"images/val/{decomposed}.jpg")
    assert scene_of(checked(tmp_path))["val"] == {decomposed: boxes}


@each_format
@pytest.mark.parametrize(
    ("original", "exported"),
    [
        ("DJI_0001", "7c0e91ab-DJI_0001"),
        ("DJI_0001", "20481937-DJI_0001"),
        ("bay 2 (copy)", "7c0e91ab-bay_2_copy"),
        ("bay 2", "7c0e91ab__flight%5Cbay%202"),
        ("0a1b2c3d-bay", "7c0e91ab-0a1b2c3d-bay"),
    ],
)
def test_label_studios_hashed_names_pair_with_the_original_photos(tmp_path, format, original, exported):
    root = save(format, tmp_path / "export", {"val": {exported: SCENE["val"]["d"]}})
    (tmp_path / "photos").mkdir()
    (root / f"images/val/{exported}.jpg").rename(tmp_path / f"photos/{original}.JPG")
    assert scene_of(checked(root, images=tmp_path / "photos")) == {"val": {original: SCENE["val"]["d"]}}


def test_a_hashed_name_never_takes_another_uploads_image(tmp_path):
    save("yolo", tmp_path, {"val": {"7c0e91ab-d": SCENE["val"]["d"]}})
    (tmp_path / "images/val/7c0e91ab-d.jpg").rename(tmp_path / "images/val/0a1b2c3d-d.jpg")
    with pytest.raises(OpenwaterError, match="is missing"):
        datasets.folder(tmp_path)


def test_a_crowd_under_another_spelling_is_still_ignored(tmp_path):
    val_entries("annotations", lambda a: {"is_crowd": a["id"] == 1})(save("coco", tmp_path))
    assert datasets.folder(tmp_path).splits["val"].frames[0].ignored.tolist() == [True, False, False]


def marked():
    pixels = np.zeros((*SIZE[::-1], 3), np.uint8)
    pixels[8:30, 40:80] = 200  # the boat of image a
    return pixels


def save_turned(path, orientation):
    """Stored so that its EXIF tag makes it upright. Only 6 and 8 are not their own inverse."""
    exif = Image.Exif()
    exif[274] = {6: 8, 8: 6}.get(orientation, orientation)
    image = Image.fromarray(marked())
    image.info["exif"] = exif.tobytes()
    stored = ImageOps.exif_transpose(image)
    exif[274] = orientation
    stored.save(path, exif=exif)
    return np.asarray(stored)


IMAGE_KINDS = {
    "grey": ("jpg", lambda path: Image.fromarray(marked()).convert("L").save(path)),
    "RGBA": ("png", lambda path: Image.fromarray(marked()).convert("RGBA").save(path)),
    "palette": ("png", lambda path: Image.fromarray(marked()).convert("P").save(path)),
    "CMYK": ("jpg", lambda path: Image.fromarray(marked()).convert("CMYK").save(path)),
    "16-bit": ("png", lambda path: cv2.imwrite(path, marked().astype(np.uint16) * 257)),
    "16-bit grey": ("tif", lambda path: cv2.imwrite(path, marked()[..., 0].astype(np.uint16) * 257)),
    **{f"EXIF {kind}": (kind, lambda path: save_turned(path, 6)) for kind in ("jpg", "png", "tif", "webp")},
    "damaged EXIF": ("jpg", lambda path: Image.fromarray(marked()).save(path, exif=b"Exif\0\0nonsense")),
}


@each_format
@pytest.mark.parametrize("kind", IMAGE_KINDS)
def test_any_kind_of_image_keeps_boxes_on_their_pixels(tmp_path, format, kind):
    suffix, make = IMAGE_KINDS[kind]
    (save(format, tmp_path) / "images/train/a.jpg").unlink()
    make(tmp_path / f"images/train/a.{suffix}")
    dataset = checked(tmp_path)
    image = read_image(dataset.splits["train"].frames[0].path)
    assert scene_of(dataset) == SCENE
    assert image.dtype == np.uint8
    assert np.abs(image.astype(int) - marked()).mean() < 3


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_drawn_on_the_stored_pixels_are_turned_when_asked(tmp_path, orientation):
    stored = save_turned(tmp_path / "a.png", orientation)
    ys, xs = np.nonzero(stored[..., 0])
    box = [int(v) for v in (xs.min(), ys.min(), np.ptp(xs) + 1, np.ptp(ys) + 1)]
    labels = {
        "images": [{"id": 1, "file_name": "a.png", "width": stored.shape[1], "height": stored.shape[0]}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": box}],
        "categories": [{"id": 1, "name": "boat"}],
    }
    write(tmp_path / "val.json", json.dumps(labels))
    if orientation > 4:
        with pytest.raises(OpenwaterError, match=r"EXIF.*data.drawn_on=stored"):
            checked(tmp_path)
    assert scene_of(checked(tmp_path, drawn_on="stored")) == {"val": {"a": [("boat", 40, 8, 80, 30)]}}
    assert np.array_equal(read_image(tmp_path / "a.png"), marked())


DEFECTS = {
    "past the edge": (("boat", -2, 50, 20, 66), [("boat", 0, 50, 20, 64)], "clipped"),
    "no area": (("boat", 30, 30, 30, 40), [], "no area"),
    "outside": (("boat", 97, 3, 101, 9), [], "outside"),
    "repeated": (SCENE["train"]["a"][0], [], "repeats"),
    "dragged backwards": (("boat", 20, 60, 10, 50), [("boat", 10, 50, 20, 60)], "in order"),
}


@each_format
@pytest.mark.parametrize("kind", DEFECTS)
def test_a_small_defect_costs_that_box_alone_and_is_reported(tmp_path, format, kind):
    row, left, action = DEFECTS[kind]
    clean = SCENE["train"]["a"]
    save(format, tmp_path, SCENE | {"train": SCENE["train"] | {"a": [*clean, row]}})
    dataset = checked(tmp_path)
    assert scene_of(dataset) == SCENE | {"train": SCENE["train"] | {"a": clean + left}}
    [repair] = dataset.repairs
    place = {"coco": "annotation 3", "yolo": "line 3", "voc": "line 6"}[format]
    assert (repair.file, repair.place, repair.image) == (label_file(format, tmp_path), place, "a.jpg")
    assert action in repair.action
    assert any(action in note for note in dataset.notes)
