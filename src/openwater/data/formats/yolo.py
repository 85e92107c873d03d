"""YOLO text: a row of `class x y width height`, as fractions of the image, for each object."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from openwater.data.formats.finder import ImageFinder
from openwater.data.formats.records import (
    Part,
    Row,
    enclosing_box,
    number_classes,
    parse_numbers,
    read_lines,
    read_text,
)
from openwater.data.formats.split_lists import Members, into_parts, read_list
from openwater.data.formats.text import NAMES_FILES, class_number, read_records, split_fields
from openwater.data.formats.tree import SPLIT_WORDS, Tree, path_parts, shared_depth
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


def read(tree: Tree, files: list[Path], names: Path | None = None) -> list[Part]:
    candidates = [names] if names else [file for file in tree.others if _may_name_classes(file)]
    descriptions = [description for file in candidates if (description := _describe(file))]
    if names and not descriptions:
        raise OpenwaterError(f"{names} names no classes. It needs `names:`, or one name on each line.")
    nearest = {folder: _nearest(descriptions, folder) for folder in dict.fromkeys(f.parent for f in files)}
    records = read_records(tree, files, tree.images, lambda f, at, row: _row(f, at, row, nearest[f.parent]))
    for record in records:
        record.normalised = True

    used = {description.file: description for description in nearest.values() if description}
    classes = [name for description in used.values() for name in description.names]
    if not used:
        seen = {row.name for record in records for row in record.rows if row.name}
        classes = sorted(seen, key=lambda name: (len(name), name))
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


def _row(file: Path, place: str, line: str, description: Description | None) -> Row:
    value, *values = parse_numbers(split_fields(line) or [line], file, place)
    if len(values) < 4:
        raise OpenwaterError(f"{file}, {place}: expected class x y width height, but found '{line:.60}'.")
    if description is None:
        name = f"class_{class_number(value, None, file, place, 'of a YOLO file')}"
    else:
        known = f"in {description.file}"
        name = description.names[class_number(value, len(description.names), file, place, known)]
        if "kpt_shape" in description.content:  # key points follow the box
            values = values[:4]
    values = values[: len(values) // 2 * 2]  # an odd one out is a confidence or a track
    if (largest := max(map(abs, values))) > LARGEST_FRACTION:
        raise OpenwaterError(
            f"{file}, {place}: {largest:g} looks like pixels, but YOLO's values are fractions from 0 to 1. "
            "Divide them by the image's width and height."
        )
    if len(values) > 4:
        return Row(place, name, enclosing_box(values))
    x, y, width, height = values
    return Row(place, name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))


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
