"""labelme's JSON, one file for each image, which AnyLabeling and X-AnyLabeling write too."""

import math
from pathlib import Path
from typing import Any

from openwater.data.formats.finder import ImageFinder
from openwater.data.formats.records import (
    MAX_COCO_BYTES,
    Box,
    Part,
    Record,
    Row,
    check_box_count,
    enclosing_box,
    flagged_row,
    parse_numbers,
    read_json,
    read_limited,
    stated_size,
)
from openwater.data.formats.split_lists import into_parts
from openwater.data.formats.text import classes_by_name
from openwater.data.formats.tree import Tree, image_stem
from openwater.errors import OpenwaterError

WITHOUT_AREA = ("point", "points", "line", "linestrip")
WITH_AREA = ("rectangle", "rotation", "oriented_rectangle", "polygon", "quadrilateral", "cuboid", "mask")


def find(tree: Tree) -> list[Path]:
    """Every file that has shapes, and those of its neighbours that are an image's but are damaged."""
    files = tree.labels(".json")
    marked = {file for file in files if _has_shapes(file)}
    folders = {file.parent for file in marked}
    return [
        file
        for file in files
        if file in marked or (file.parent in folders and image_stem(file.stem) in tree.image_stems)
    ]


def _has_shapes(file: Path) -> bool:
    content = read_limited(file, MAX_COCO_BYTES).replace(b"\0", b"")  # the keys read the same in UTF-16
    return b'"shapes"' in content and (b'"imagePath"' in content or b'"points"' in content)


def read(tree: Tree, files: list[Path]) -> list[Part]:
    finder = ImageFinder(tree, tree.images)
    records, sketched = [], []
    for file in files:
        content = read_json(file)
        shapes = content.get("shapes") if isinstance(content, dict) else None
        if not isinstance(shapes, list) or not all(isinstance(shape, dict) for shape in shapes):
            raise OpenwaterError(f"{file}: 'shapes' must be a list of shapes, as in labelme's format.")
        check_box_count(len(shapes), file)
        rows = _rows(shapes, file)
        if any(_kind(shape) in WITHOUT_AREA for shape in shapes):
            sketched.append(file)
            if not rows:  # something is there, so it is no empty sea
                continue
        image = finder.find_own(file, str(content.get("imagePath") or ""))
        size = stated_size(content.get("imageWidth"), content.get("imageHeight"), file, "the image's size")
        records.append(Record(image, file, rows, size))
    if sketched:
        remark = (
            f"Points and lines make no boxes. Files that have some: {len(sketched):,}, such as {sketched[0]}."
        )
        if not any(record.rows for record in records):
            raise OpenwaterError(f"{remark} Draw rectangles or polygons around the objects.")
        tree.notes.append(remark)
    return into_parts(tree, records, classes_by_name(tree, records, "labels.txt"))


def _kind(shape: dict[str, Any]) -> str:
    return str(shape.get("shape_type") or "polygon").strip().lower()


def _rows(shapes: list[dict[str, Any]], file: Path) -> list[Row]:
    rows: dict[int | tuple[str, str], Row] = {}
    for number, shape in enumerate(shapes, 1):
        place, kind, label = f"shape {number}", _kind(shape), shape.get("label")
        if kind in WITHOUT_AREA or label == "_background_":  # the latter cuts a hole in a polygon
            continue
        if label is None or not (name := str(label).strip()):
            raise OpenwaterError(f"{file}, {place}: it has no 'label'.")
        flags = dict(shape)
        for more in (shape.get("flags"), shape.get("attributes")):
            if isinstance(more, dict):
                flags |= more
        row = flagged_row(place, name, _box(shape.get("points"), kind, file, place), flags)
        # Polygons of one group are the pieces of an object that something else cuts in two.
        is_piece = kind == "polygon" and shape.get("group_id") not in (None, "")
        key = (name, str(shape["group_id"])) if is_piece else number
        if key in rows:
            row = rows[key]._replace(box=enclosing_box([*rows[key].box, *row.box]))
        rows[key] = row
    return list(rows.values())


def _box(points: Any, kind: str, file: Path, place: str) -> Box:
    if kind != "circle" and kind not in WITH_AREA:
        raise OpenwaterError(f"{file}, {place}: the shape_type '{kind:.60}' is not one that gives a box.")
    are_pairs = isinstance(points, list) and all(isinstance(p, list) and len(p) == 2 for p in points)
    if not are_pairs or len(points) < 2:
        raise OpenwaterError(f"{file}, {place}: 'points' must be two or more [x, y], not {points!r:.60}.")
    values = parse_numbers([value for point in points for value in point], file, place)
    if kind != "circle":
        return enclosing_box(values)
    x, y = values[:2]  # its centre, and then a point on it
    radius = math.dist((x, y), values[2:4])
    return x - radius, y - radius, x + radius, y + radius
