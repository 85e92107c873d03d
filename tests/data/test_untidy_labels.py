"""Files as people really save them: spelt differently, slightly defective, or contradictory."""

import json
import re
import shutil
import struct
import unicodedata
import zlib

import cv2
import numpy as np
import pytest
from label_files import (
    CLASSES,
    SCENE,
    SIZE,
    edit,
    edit_json,
    label_file,
    noise,
    save,
    scene_of,
    write,
    write_image,
    yolo_text,
)
from PIL import Image, ImageOps

from openwater import datasets
from openwater.data.checks import check_images
from openwater.data.formats import records
from openwater.data.images import read_header, read_image
from openwater.errors import OpenwaterError

FORMATS = ("coco", "yolo", "voc")
each_format = pytest.mark.parametrize("format", FORMATS)


def checked(root, **keys):
    dataset = datasets.folder(root, **keys)
    for split in dataset.splits.values():
        check_images(split)
    return dataset


def respell(change, suffixes=(".json", ".txt", ".xml", ".yaml")):
    def apply(root):
        for file in [file for file in root.rglob("*") if file.suffix in suffixes]:
            write(file, change(file.read_bytes().decode()))

    return apply


def rows(change):
    return respell(lambda text: "".join(change(line) + "\n" for line in text.splitlines()), [".txt"])


def val_json(change):
    return lambda root: edit_json(label_file("coco", root, split="val"), change)


def val_entries(key, change):
    return val_json(lambda labels: [entry.update(change(entry)) for entry in labels[key]])


def xml(pattern, replacement):
    return respell(lambda text: re.sub(pattern, replacement, text), [".xml"])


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


@pytest.mark.parametrize("entity", ['"boat"', 'SYSTEM "name.dat"'])
def test_xml_entities_are_not_expanded(tmp_path, entity):
    file = label_file("voc", save("voc", tmp_path))
    write(file.with_name("name.dat"), "boat")
    write(file, f"<!DOCTYPE annotation [<!ENTITY x {entity}>]>" + file.read_text().replace("boat", "&x;"))
    with pytest.raises(OpenwaterError, match=r"a.xml, line 1: XML entities are not expanded"):
        datasets.folder(tmp_path)


def png_header(path, width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return write(path, b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))


@pytest.mark.filterwarnings("ignore:Image size")
def test_the_pixel_limit_is_well_above_survey_cameras(tmp_path):
    assert read_header(png_header(tmp_path / "a.png", 20_000, 10_000))[:2] == (20_000, 10_000)
    for side in (23_000, 100_000):
        with pytest.raises(OpenwaterError, match="500 megapixels"):
            read_image(png_header(tmp_path / "a.png", side, side))


@each_format
def test_an_oversized_label_file_is_refused_unread(tmp_path, format):
    with label_file(format, save(format, tmp_path)).open("ab") as file:
        file.truncate(2**30 + 2**20)  # sparse
    with pytest.raises(OpenwaterError, match="1,025 MiB, and the limit"):
        datasets.folder(tmp_path)


@each_format
def test_a_crowd_is_read_whole_and_raises_the_detection_cap(tmp_path, format, monkeypatch):
    crowd = [("boat", x, y, x + 2, y + side) for x in range(50) for y in range(50) for side in (1, 2, 3, 4)]
    dataset = datasets.folder(save(format, tmp_path, {"val": {"a": crowd}}))
    assert scene_of(dataset) == {"val": {"a": crowd}}
    assert dataset.detection_cap == 15_000
    monkeypatch.setattr(records, "MAX_BOXES_PER_IMAGE", 9_999)
    with pytest.raises(OpenwaterError, match=r"10,000 boxes .* the limit is 9,999"):
        datasets.folder(tmp_path)
