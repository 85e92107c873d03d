"""Aerial benchmarks with text formats of their own: DOTA, NWPU VHR-10 and VisDrone-DET."""

import re
from pathlib import Path

from openwater.data.formats.records import Part, Record, Row, enclosing_box, number_classes, parse_numbers
from openwater.data.formats.split_lists import into_parts
from openwater.data.formats.text import (
    DOTA_HEADER,
    NUMBER,
    class_number,
    classes_by_name,
    read_records,
    split_fields,
)
from openwater.data.formats.tree import Tree, words_in
from openwater.errors import OpenwaterError

NWPU_CLASSES = (
    "airplane", "ship", "storage tank", "baseball diamond", "tennis court",
    "basketball court", "ground track field", "harbor", "bridge", "vehicle",
)  # fmt: skip
VISDRONE_CLASSES = (
    "pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor",
)  # fmt: skip


def read_dota(tree: Tree, files: list[Path]) -> list[Part]:
    records = read_records(tree, files, tree.images, _dota_row)
    return into_parts(tree, records, classes_by_name(tree, records))


def _dota_row(file: Path, place: str, line: str) -> Row | None:
    if DOTA_HEADER.match(line):
        return None
    fields = split_fields(line)
    if len(fields) < 9:
        raise OpenwaterError(
            f"{file}, {place}: expected DOTA's x1 y1 … x4 y4 class difficult, but found '{line:.60}'."
        )
    box, words = enclosing_box(parse_numbers(fields[:8], file, place)), fields[8:]
    has_difficulty = len(words) > 1 and NUMBER.fullmatch(words[-1])
    difficulty = parse_numbers([words.pop()], file, place)[0] if has_difficulty else 0
    return Row(place, " ".join(words), box, difficulty >= 1)  # 2 marks an object that tiling cut


def read_nwpu(tree: Tree, files: list[Path]) -> list[Part]:
    # The negative images reuse the positive ones' names, and have no labels.
    negative = dict.fromkeys(image for image in tree.images if "negative" in words_in(image.parent.name))
    records = read_records(tree, files, (image for image in tree.images if image not in negative), _nwpu_row)
    records += [Record(image, files[0].parent) for image in negative]
    return into_parts(tree, records, number_classes(NWPU_CLASSES))


def _nwpu_row(file: Path, place: str, line: str) -> Row:
    values = parse_numbers(re.findall(r"[^\s,()]+", line), file, place)
    if len(values) != 5:
        raise OpenwaterError(f"{file}, {place}: expected (x1,y1),(x2,y2),class, but found '{line:.60}'.")
    left, top, right, bottom, value = values
    number = class_number(value, len(NWPU_CLASSES), file, place, "of NWPU VHR-10", first=1)
    return Row(place, NWPU_CLASSES[number - 1], (left, top, right, bottom))


def read_visdrone(tree: Tree, files: list[Path]) -> list[Part]:
    records = read_records(tree, files, tree.images, _visdrone_row)
    for record in records:
        if sequence := re.match(r"(\d{7})_\d{5}_d_", record.path.name):
            record.clip = sequence[1]
    return into_parts(tree, records, number_classes(VISDRONE_CLASSES))


def _visdrone_row(file: Path, place: str, line: str) -> Row:
    values = parse_numbers(split_fields(line), file, place)
    if len(values) != 8:
        raise OpenwaterError(
            f"{file}, {place}: expected x,y,w,h,score,category,truncation,occlusion, but found '{line:.60}'."
        )
    x, y, width, height, score, value = values[:6]
    names = (None, *VISDRONE_CLASSES, None)  # 0 is "ignored regions" and 11 is "others"
    name = names[class_number(value, len(names), file, place, "of VisDrone")]
    return Row(place, name, (x, y, x + width, y + height), name is None or score == 0)
