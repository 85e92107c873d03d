"""COCO JSON, including SeaDronesSee's and TinyPerson's additions to it."""

import json
import math
from pathlib import Path
from typing import Any

from openwater.data.formats.finder import ImageFinder
from openwater.data.formats.records import (
    MAX_COCO_BYTES,
    UNKNOWN_ID,
    Box,
    Part,
    Record,
    enclosing_box,
    flagged_row,
    parse_numbers,
    read_json,
    read_limited,
    stated_size,
)
from openwater.data.formats.tree import SPLIT_WORDS, Tree, path_parts, words_in
from openwater.errors import OpenwaterError

TINYPERSON_FILES = ("tiny_set_train.json", "tiny_set_test.json")


def find(tree: Tree) -> list[Path]:
    files = tree.labels(".json")
    if not tree.labels_were_chosen:
        # TinyPerson and MS COCO ship other views of the same images beside their detection labels.
        if tiny := [file for file in files if file.name in TINYPERSON_FILES]:
            depth = min(len(file.parts) for file in tiny)
            return [file for file in tiny if len(file.parts) == depth]
        files = [file for file in files if not file.name.startswith(("captions_", "person_keypoints_"))]
    return [file for file in files if _is_coco(file)]


def _is_coco(file: Path) -> bool:
    """Judged without parsing, so that a cut-off file is reported instead of passed over."""
    content = read_limited(file, MAX_COCO_BYTES)
    text = content.decode(json.detect_encoding(content), errors="replace").strip()
    if text.startswith("["):  # predictions
        return False
    if '"images"' in text and ('"file_name"' in text or '"annotations"' in text):
        return True
    named_as_labels = {"instances", "annotations", "result", *SPLIT_WORDS}.intersection(words_in(file.stem))
    return bool(named_as_labels) and (not text.endswith("}") or text.count("{") != text.count("}"))


def read(tree: Tree, files: list[Path]) -> list[Part]:
    finder = ImageFinder(tree, tree.images, borrow=True)
    return [_read_file(file, tree, finder) for file in files]


def _read_file(file: Path, tree: Tree, finder: ImageFinder) -> Part:
    labels = read_json(file)
    named = [SPLIT_WORDS[word] for word in words_in(file.stem) if word in SPLIT_WORDS]
    split = named[0] if named else tree.place(file).split

    categories = _entries(labels, "categories", ("id", "name"), file)
    names: dict[int | str, str] = {}
    for category in categories:
        if names.setdefault(_id(category["id"]), str(category["name"])) != str(category["name"]):
            raise OpenwaterError(f"{file}: two categories have the id {category['id']}. Give each its own.")
    records = _records(_entries(labels, "images", ("id", "file_name"), file), file, split, finder)

    used: set[int | str] = set()
    for position, entry in enumerate(_entries(labels, "annotations", ("image_id", "category_id"), file), 1):
        place = f"annotation {entry['id']}" if "id" in entry else f"annotation number {position}"
        image, category_id = _id(entry["image_id"]), _id(entry["category_id"])
        if image not in records:
            raise OpenwaterError(f"{file}, {place}: its image_id, {image}, is not among the images.")
        if category_id not in names:
            raise OpenwaterError(
                f"{file}, {place}: its category_id, {category_id}, is not among the categories "
                f"({', '.join(f'{key} {name}' for key, name in names.items()) or 'there are none'})."
            )
        used.add(category_id)
        flags = entry | entry["attributes"] if isinstance(entry.get("attributes"), dict) else entry  # CVAT
        records[image].rows.append(flagged_row(place, names[category_id], _box(entry, file, place), flags))
    return Part(split, list(records.values()), _classes(categories, used))


def _entries(labels: Any, key: str, required: tuple[str, ...], file: Path) -> list[dict[str, Any]]:
    entries = (labels.get(key) or []) if isinstance(labels, dict) else None
    if not isinstance(entries, list):
        raise OpenwaterError(f"{file}: '{key}' must be a list, as in COCO's format.")
    for position, entry in enumerate(entries, 1):
        for field in required:
            if not isinstance(entry, dict) or entry.get(field) is None:
                raise OpenwaterError(f"{file}: entry {position} of '{key}' has no '{field}'.")
    return entries


def _id(value: Any) -> int | str:
    """The same for 3, 3.0 and "3"."""
    if isinstance(value, int):
        return value
    text = str(value).strip().removesuffix(".0")
    return int(text) if text.isdecimal() and len(text) < 19 else text


def _records(
    images: list[dict[str, Any]], file: Path, split: str | None, finder: ImageFinder
) -> dict[int | str, Record]:
    paths = [finder.find(str(image["file_name"]), file, split) for image in images]
    # Labels can be scored without images. Those that are absent get the path where they belong.
    base = file.parent.parent if words_in(file.parent.name) == ("annotations",) else file.parent
    expected = next((path.parent for path in paths if path), base / "images" / (split or ""))
    records: dict[int | str, Record] = {}
    for image, path in zip(images, paths, strict=True):
        key = _id(image["id"])
        meta = image["meta"] if isinstance(image.get("meta"), dict) else {}
        record = Record(
            path or expected.joinpath(*path_parts(str(image["file_name"]))),
            file,
            size=stated_size(image.get("width"), image.get("height"), file, f"image {key}"),
            id=key if isinstance(key, int) else UNKNOWN_ID,
            clip=_clip(image),
            altitude=_reading(meta, "height_above_takeoff(meter)", "altitude"),
            pitch=_reading(meta, "gimbal_pitch(degrees)", "gimbal_pitch"),
        )
        if records.setdefault(key, record) != record:
            raise OpenwaterError(
                f"{file}: {records[key].path.name} and {record.path.name} both have the image id {key}, "
                "so their boxes cannot be told apart. Give each image its own id."
            )
    return records


def _clip(image: dict[str, Any]) -> str | None:
    source = image["source"] if isinstance(image.get("source"), dict) else {}
    for clip in (source.get("video"), source.get("folder_name"), image.get("video"), image.get("video_id")):
        if clip not in (None, ""):
            return str(clip)
    return None


def _reading(meta: dict[str, Any], *keys: str) -> float | None:
    values = (meta.get(key) for key in keys)
    return next((float(v) for v in values if isinstance(v, int | float) and math.isfinite(v)), None)


def _box(entry: dict[str, Any], file: Path, place: str) -> Box:
    box, outlines = entry.get("bbox"), entry.get("segmentation")
    if isinstance(box, list) and len(box) == 4:
        x, y, width, height = parse_numbers(box, file, place)
        return x, y, x + width, y + height
    if not box and isinstance(outlines, list):
        points = [value for outline in outlines if isinstance(outline, list) for value in outline]
        if len(points) >= 6:
            return enclosing_box(parse_numbers(points, file, place))
    raise OpenwaterError(f"{file}, {place}: bbox must be [x, y, width, height], not {box!r:.60}.")


def _classes(categories: list[dict[str, Any]], used: set[int | str]) -> dict[str, int]:
    parents = {str(category.get("supercategory")) for category in categories}
    classes: dict[str, int] = {}
    ids = [_id(category["id"]) for category in categories]
    if not all(isinstance(key, int) for key in ids):
        ids = list(range(1, len(ids) + 1))
    for number, category in sorted(zip(ids, categories, strict=True), key=lambda pair: pair[0]):
        name = str(category["name"])
        is_roboflow_parent = category.get("supercategory") == "none" and name in parents
        if _id(category["id"]) in used or not (is_roboflow_parent or words_in(name) == ("background",)):
            classes.setdefault(name, int(number))
    return classes
