"""YOLO text: a row of `class x y width height`, as fractions of the image, for each object."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from openwater.data.formats.finder import ImageFinder
from openwater.data.formats.records import (
    Box,
    Part,
    Record,
    Row,
    enclosing_box,
    number_classes,
    parse_numbers,
    read_lines,
    read_text,
)
from openwater.data.formats.split_lists import Members, into_parts, read_list
from openwater.data.formats.split_names import SPLIT_WORDS
from openwater.data.formats.text import NAMES_FILES, class_number, paired_rows, split_fields
from openwater.data.formats.tree import Tree, counting_key, path_parts, shared_depth
from openwater.errors import OpenwaterError
from openwater.files import parse_yaml

LARGEST_FRACTION = 2  # a box may pass the edge, but beyond this the values are pixels
YAML_SUFFIXES = (".yaml", ".yml")


@dataclass
class Description:
    """A data.yaml, or a plain list of class names."""

    file: Path
    names: list[str]
    content: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def source(self) -> str:
        return f"in {self.file}"


class LongRow(NamedTuple):
    """A row with more than a box's four values: a polygon, a rotated box's corners, or a box and extras."""

    file: Path
    place: str
    values: list[float]
    rows: list[Row]  # of its image
    position: int  # its own among them


def read(tree: Tree, files: list[Path], names: Path | None = None) -> list[Part]:
    if names:
        descriptions = [describe_classes(names)]
    else:
        descriptions = list(filter(None, map(_describe, filter(_may_name_classes, tree.others))))
    nearest = {folder: _nearest(descriptions, folder) for folder in dict.fromkeys(f.parent for f in files)}
    records = []
    longer: list[LongRow] = []
    for image, file, lines in paired_rows(tree, files, tree.images):
        description = nearest[file.parent]
        rows: list[Row] = []
        for place, line in lines:
            name, values = _parse_row(file, place, line, description)
            if len(values) > 4:
                longer.append(LongRow(file, place, values, rows, len(rows)))
            rows.append(Row(place, name, _box(values[:4], file, place)))
        records.append(Record(image, file, rows, normalised=True))
    counts = _coordinate_counts(longer, sum(len(record.rows) for record in records))
    for (file, place, values, rows, position), count in zip(longer, counts, strict=True):
        if count > 4:
            rows[position] = rows[position]._replace(box=_box(values[:count], file, place))
    if extra := next((row for row in longer if len(row.values) == 5), None):
        tree.notes.append(
            f"A value after the box, as in {extra.file}, {extra.place}, is taken for a confidence or a "
            "track. If it is an angle, export the rotated boxes as their four corners."
        )

    used = {description.file: description for description in nearest.values() if description}
    classes = [name for description in used.values() for name in description.names]
    if not used:
        seen = {row.name for record in records for row in record.rows if row.name}
        classes = sorted(seen, key=counting_key)
        tree.notes.append(
            "No data.yaml or classes.txt names the classes, so they go by their numbers. "
            "Name them with data.names=FILE."
        )
    members: Members = {}
    for description in used.values():
        _add_members(members, description, tree)
    return into_parts(tree, records, number_classes(classes), members)


def _may_name_classes(file: Path) -> bool:
    return file.suffix.lower() in (*YAML_SUFFIXES, ".names") or file.name.lower() in NAMES_FILES


def describe_classes(file: Path) -> Description:
    if (description := _describe(file)) is None:
        raise OpenwaterError(f"{file} names no classes. It needs `names:`, or one name on each line.")
    return description


def _describe(file: Path) -> Description | None:
    if file.suffix.lower() not in YAML_SUFFIXES:
        names = [line for _, line in read_lines(file)]
        return Description(file, names) if names else None
    text = read_text(file)
    if "names" not in text:
        return None
    try:
        content = parse_yaml(text.expandtabs(2), as_text=True)
    except (yaml.YAMLError, RecursionError) as error:
        raise OpenwaterError(f"{file} is not valid YAML: {error}") from error
    stated = content.get("names") if isinstance(content, dict) else None
    if not stated:
        return None
    if isinstance(stated, dict):
        if set(stated) != {str(number) for number in range(len(stated))}:
            raise OpenwaterError(f"{file}: the keys of `names` must count 0, 1, 2, … with no gaps.")
        stated = [stated[str(number)] for number in range(len(stated))]
    if not isinstance(stated, list) or not all(isinstance(name, str) and name for name in stated):
        raise OpenwaterError(f"{file}: `names` must be a list of class names, such as [swimmer, boat].")
    if parse_numbers([content.get("nc") or len(stated)], file, "nc") != [len(stated)]:
        raise OpenwaterError(f"{file}: nc is {content['nc']}, but there are {len(stated)} names.")
    return Description(file, stated, content)


def _nearest(descriptions: list[Description], folder: Path) -> Description | None:
    def closeness(description: Description) -> tuple[int, int]:
        return shared_depth(description.file.parent.parts, folder.parts), -len(description.file.parts)

    if not descriptions:
        return None
    best = max(descriptions, key=closeness)
    for other in descriptions:
        rival_yaml = other.content and best.content and _split_entries(other) != _split_entries(best)
        if closeness(other) == closeness(best) and (other.names != best.names or rival_yaml):
            raise OpenwaterError(
                f"{best.file} and {other.file} describe the labels in {folder} differently. "
                "Choose one with data.names=FILE."
            )
    # Of those that agree on the names, a data.yaml says more: it has the splits.
    return max(
        (d for d in descriptions if d.names == best.names), key=lambda d: (bool(d.content), closeness(d))
    )


def _parse_row(file: Path, place: str, line: str, description: Description | None) -> tuple[str, list[float]]:
    """The class, and the values after it."""
    value, *values = parse_numbers(split_fields(line) or [line], file, place)
    if len(values) < 4:
        raise OpenwaterError(f"{file}, {place}: expected class x y width height, but found '{line:.60}'.")
    if description is None:
        return f"class_{class_number(value, None, file, place, 'of a YOLO file')}", values
    if "kpt_shape" in description.content:  # key points follow the box
        values = values[:4]
    number = class_number(value, len(description.names), file, place, description.source)
    return description.names[number], values


def _box(values: list[float], file: Path, place: str) -> Box:
    if (largest := max(map(abs, values))) > LARGEST_FRACTION:
        raise OpenwaterError(
            f"{file}, {place}: {largest:g} looks like pixels, but YOLO's values are fractions from 0 to 1. "
            "Divide them by the image's width and height."
        )
    if len(values) > 4:
        return enclosing_box(values)
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _coordinate_counts(rows: list[LongRow], total: int) -> list[int]:
    """How many of each row's values are its box or its outline. One row cannot tell, but all together can."""
    if _are_key_points([row.values for row in rows]):
        return [4] * len(rows)
    polygons = sum(len(row.values) >= 8 for row in rows)
    triangles = [row for row in rows if 6 <= len(row.values) < 8]
    endings = [row.values[-2:] for row in rows if len(row.values) % 2 == 0]
    # A last corner on the image's edge looks like track 0 or 1, but not in every row of a data set.
    least = 0 if len(triangles) == total else 2
    are_tracked = _are_tracked(endings, least) or _are_tracked([ending[::-1] for ending in endings], 2)
    if len(triangles) > polygons:
        for file, place, values, *_ in triangles:
            if len(values) == 7 or not are_tracked:
                raise OpenwaterError(
                    f"{file}, {place}: these {len(values)} values could be a triangle, or a box with extras "
                    "such as its angle's cosine and sine. Write a box as x y width height, a rotated box as "
                    "its four corners, and a triangle with its first corner again at the end."
                )
    counts = []
    for file, place, values, *_ in rows:
        if len(values) == 5 and not (0 <= values[4] <= 1 or values[4].is_integer()):
            raise OpenwaterError(
                f"{file}, {place}: {values[4]:g} is neither a confidence nor a track. If it is an angle, "
                "YOLO does not say in which unit: export the rotated boxes as their four corners."
            )
        extras = 1 if len(values) % 2 else 2 if are_tracked else 0
        counts.append(len(values) - extras)
    return counts


def _are_key_points(rows: list[list[float]]) -> bool:
    """Each is x, y and a visibility of 0, 1 or 2, which no corner of a polygon reaches."""
    if not all(len(values) % 3 == 1 for values in rows):
        return False
    visibilities = {visibility for values in rows for visibility in values[6::3]}
    return 2 in visibilities and visibilities <= {0, 1, 2}


def _are_tracked(endings: list[list[float]], least: int) -> bool:
    """Whether each is a confidence and a track's number, and the highest number reaches `least`."""
    fit = all(0 < confidence <= 1 and track.is_integer() for confidence, track in endings)
    return fit and any(track >= least for _, track in endings)


def _split_entries(description: Description) -> list[tuple[str, str]]:
    return [
        (SPLIT_WORDS[key], entry)
        for key, value in description.content.items()
        if key in SPLIT_WORDS
        for entry in (value if isinstance(value, list) else [value])
        if isinstance(entry, str) and entry not in ("", "null", "~")
    ]


def _add_members(members: Members, description: Description, tree: Tree) -> None:
    for split, entry in _split_entries(description):
        # Paths in a data.yaml are often another machine's, so the longest ending that exists here is meant.
        parts = path_parts(f"{description.content.get('path', '')}/{entry}")
        endings = [description.file.parent.joinpath(*parts[start:]) for start in range(len(parts))]
        if not path_parts(entry):
            endings.append(description.file.parent)
        # `valid/images` must not decay into `images`, which holds every split.
        last = next((part for part in reversed(path_parts(entry)) if part.lower() != "images"), None)
        depth = len(description.file.parent.parts)
        path = next((p for p in endings if p.exists() and (not last or last in p.parts[depth:])), None)
        if path is None:
            tree.notes.append(f"{description.file} gives '{entry}' for {split}, which does not exist.")
        elif path.is_file():
            finder = ImageFinder(tree, tree.images, borrow=True)
            members.setdefault(split, set()).update(read_list(path, split, finder))
        elif images := {image for image in tree.images if image.parts[: len(path.parts)] == path.parts}:
            members.setdefault(split, set()).update(images)
