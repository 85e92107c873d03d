"""COCO JSON, including SeaDronesSee's and TinyPerson's additions to it."""

import json
import math
import re
from contextlib import suppress
from difflib import get_close_matches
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
    with_rotation,
)
from openwater.data.formats.split_names import mentioned_split, named_split, paired_splits
from openwater.data.formats.tree import Tree, path_parts, words_in
from openwater.errors import OpenwaterError

TINYPERSON_FILES = ("tiny_set_train.json", "tiny_set_test.json")
# Each list's keys. Another case, another separator or a plural spells the same key.
KEYS = {
    "images": ("id", "file_name", "width", "height"),
    "annotations": (
        "id",
        "image_id",
        "category_id",
        "bbox",
        "area",
        "segmentation",
        "iscrowd",
        "ignore",
        "attributes",
    ),
    "categories": ("id", "name", "supercategory"),
}


def find(tree: Tree) -> list[Path]:
    files = tree.labels(".json")
    if not tree.labels_were_chosen:
        # TinyPerson and MS COCO ship other views of the same images beside their detection labels.
        if tiny := [file for file in files if file.name in TINYPERSON_FILES]:
            depth = min(len(file.parts) for file in tiny)
            return [file for file in tiny if len(file.parts) == depth]
        files = [file for file in files if not file.name.startswith(("captions_", "person_keypoints_"))]
    return [file for file in files if is_coco(file)]


def is_coco(file: Path) -> bool:
    """Judged without parsing, so that a cut-off file is reported instead of passed over."""
    content = read_limited(file, MAX_COCO_BYTES)
    text = content.decode(json.detect_encoding(content), errors="replace").strip()
    if text.startswith("["):  # predictions
        return False
    if '"images"' in text and ('"file_name"' in text or '"annotations"' in text):
        return True
    if re.search(r'"(image|img)[ _-]?id"', text, re.IGNORECASE) and re.search(
        r'"(file[ _-]?name"|(images?|imgs?)"\s*:\s*\[)', text, re.IGNORECASE
    ):
        return bool(re.search(r'"(categor(y|ies)"\s*:\s*\[|b?box"\s*:)', text, re.IGNORECASE))
    words = {"instances", "annotations", "result"}.intersection(words_in(file.stem))
    named_as_labels = words or mentioned_split(file.stem)
    return bool(named_as_labels) and (not text.endswith("}") or text.count("{") != text.count("}"))


def read(tree: Tree, files: list[Path]) -> list[Part]:
    finder = ImageFinder(tree, tree.images, borrow=True)
    paired = paired_splits(file.stem for file in files)
    return [_read_file(file, _split_of(file, files, tree) or paired.get(file.stem), finder) for file in files]


def _split_of(file: Path, files: list[Path], tree: Tree) -> str | None:
    """For a folder's only file, as in `val/training_vessel.json`, a mere mention yields to the folder."""
    in_name, in_folder = mentioned_split(file.stem), tree.place(file).split
    if not (in_name and in_folder):
        return in_name or in_folder
    is_alone = all(other == file or other.parent != file.parent for other in files)
    return in_folder if is_alone and not named_split(file.stem) else in_name


def _read_file(file: Path, split: str | None, finder: ImageFinder) -> Part:
    labels = read_json(file)
    if not isinstance(labels, dict):
        raise OpenwaterError(
            f"{file} must hold 'images', 'annotations' and 'categories', as in COCO's format."
        )
    _respell([labels], tuple(KEYS))
    _check_lists(labels, file)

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
        box = _box(entry, flags.get("rotation"), file, place)
        row = flagged_row(place, names[category_id], box, flags)
        records[image].rows.append(row._replace(area=_area(entry)))
    return Part(split, list(records.values()), _classes(categories, used))


def _spelling(key: str) -> str:
    return re.sub(r"(ies|y|(?<=x)es|s)$", "", re.sub(r"[\W_]", "", key.casefold()))


def _respell(entries: list[dict[str, Any]], keys: tuple[str, ...]) -> None:
    """Give `fileName` and `filename` their standard key, `file_name`, where that has no value."""
    standard = {_spelling(key): key for key in keys}
    for written in sorted(set().union(*entries).difference(keys)):
        if key := standard.get(_spelling(written)):
            for entry in entries:
                if written in entry and entry.get(key) in (None, []):
                    entry[key] = entry.pop(written)


def _check_lists(labels: dict[str, Any], file: Path) -> None:
    """Boxes under an unknown key would leave every image as empty sea."""
    others = [key for key in labels if key not in KEYS]
    if labels.get("annotations"):
        for key in ("images", "categories"):
            if key not in labels:
                raise OpenwaterError(f"{file} has no '{key}'.{_near_miss(key, others)}")
        return
    for key, value in labels.items():
        text = json.dumps(value) if key != "categories" else ""
        if shape := re.search(
            r'"(b?box(es)?|segmentation|category_?id)": (?!null|\[\])', text, re.IGNORECASE
        ):
            raise OpenwaterError(
                f"{file} has '{shape[1]}' under '{key}', but COCO keeps its boxes under 'annotations'."
            )


def _near_miss(key: str, written: list[str]) -> str:
    near = get_close_matches(key, written, n=1, cutoff=0.4)
    return f" If '{near[0]}' is meant, rename it." if near else ""


def _entries(labels: dict[str, Any], key: str, required: tuple[str, ...], file: Path) -> list[dict[str, Any]]:
    entries = labels.get(key) or []
    if not isinstance(entries, list):
        raise OpenwaterError(f"{file}: '{key}' must be a list, as in COCO's format.")
    _respell([entry for entry in entries if isinstance(entry, dict)], KEYS[key])
    for position, entry in enumerate(entries, 1):
        for field in required:
            if not isinstance(entry, dict) or entry.get(field) is None:
                others = [name for name in entry if name not in KEYS[key]] if isinstance(entry, dict) else []
                raise OpenwaterError(
                    f"{file}: entry {position} of '{key}' has no '{field}'.{_near_miss(field, others)}"
                )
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


def _box(entry: dict[str, Any], rotation: Any, file: Path, place: str) -> Box:
    box = entry.get("bbox")
    count = len(box) if isinstance(box, list) else None
    if isinstance(box, list) and count == 4:
        x, y, width, height = parse_numbers(box, file, place)
        upright = x, y, x + width, y + height
        if not rotation or (turned := with_rotation(upright, rotation, file, place)) == upright:
            return upright
        # A polygon or a mask is stated as it lies, with the rotation applied already.
        if outline := _outline(entry):
            return enclosing_box(parse_numbers(outline, file, place))
        return upright if isinstance(entry.get("segmentation"), dict) else turned
    if (not box or count == 5) and (outline := _outline(entry)):
        return enclosing_box(parse_numbers(outline, file, place))
    if isinstance(box, list) and count == 8:
        return enclosing_box(parse_numbers(box, file, place))
    advice = (
        _near_miss("bbox", [key for key in entry if key not in KEYS["annotations"]]) if box is None else ""
    )
    if count == 5:
        advice = (
            " Tools disagree on a rotated box's origin and unit, so give its corners as the segmentation, "
            "or its degrees as 'rotation'."
        )
    raise OpenwaterError(f"{file}, {place}: bbox must be [x, y, width, height], not {box!r:.60}.{advice}")


def _area(entry: dict[str, Any]) -> float | None:
    """Tools that do not work it out write 0, -1 or an empty text."""
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        if 0 < (area := float(str(entry["area"]).replace(",", "."))) < math.inf:
            return area
    return None


def _outline(entry: dict[str, Any]) -> list[Any]:
    """The x, y, x, y, … of all its polygons, or nothing if it has none."""
    polygons = entry.get("segmentation")
    if not isinstance(polygons, list):
        return []
    points = [value for part in polygons for value in (part if isinstance(part, list) else [part])]
    return points if len(points) >= 6 else []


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
