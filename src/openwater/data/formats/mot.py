"""MOT: a video's frames in a folder, and a `gt.txt` with a row for each object in each frame."""

import csv
import re
from collections import defaultdict
from pathlib import Path

from openwater.data.formats.records import Part, Record, Row, number_classes, parse_numbers, read_lines
from openwater.data.formats.split_lists import into_parts
from openwater.data.formats.text import class_number, read_rows
from openwater.data.formats.tree import Tree, counting_key
from openwater.data.formats.yolo import describe_classes
from openwater.errors import OpenwaterError

COLUMNS = "frame,track,x,y,width,height,flag,class,visibility"


def find(tree: Tree) -> list[Path]:
    files = [file for file in tree.labels(".txt") if file.stem.lower() == "gt"]
    return [] if files and "gt" in tree.image_stems else files


def read(tree: Tree, files: list[Path], names: Path | None = None) -> list[Part]:
    folders: dict[Path, list[Path]] = defaultdict(list)
    for image in tree.images:
        folders[image.parent].append(image)
    records, declared = [], []
    for file in files:
        sequence = file.parents[1] if file.parent.name.lower() == "gt" else file.parent
        classes = describe_classes(names).names if names else _own_classes(file, sequence)
        declared += classes
        rows: dict[int, list[Row]] = defaultdict(list)
        for place, values in _read_table(file):
            frame, row = _row(file, place, values, classes)
            rows[frame].append(row)
        folder = _frames_folder(file, sequence, list(folders), alone=len(files) == 1)
        images = _images_by_frame(file, folders[folder], set(rows))
        records += [Record(images[frame], file, own) for frame, own in rows.items()]
    seen = {row.name for record in records for row in record.rows if row.name}
    numbered = sorted(seen.difference(declared), key=counting_key)
    if numbered:
        tree.notes.append(
            f"No labels.txt names the classes, so they are {', '.join(numbered)}. "
            "Name them with data.names=FILE."
        )
    parts = into_parts(tree, records, number_classes([*declared, *numbered]))
    for part in parts:
        for record in part.records:
            record.clip = "/".join(tree.place(record.path).folders).removesuffix("/img1") or tree.root.name
    return parts


def _own_classes(file: Path, sequence: Path) -> list[str]:
    for names in (file.with_name("labels.txt"), sequence / "labels.txt"):
        if names.is_file():
            return [name for _, name in read_lines(names)]
    return []


def _read_table(file: Path) -> list[tuple[str, list[float]]]:
    """Columns go by position, so an empty cell or a thousands separator must not shift them."""
    table: list[tuple[str, list[float]]] = []
    for place, line in read_rows(file):
        if not (line := line.rstrip(",; \t")) or (not table and line.strip('"').lower().startswith("frame")):
            continue
        delimiter = next((mark for mark in ";\t,| " if line.count(mark) >= 5), ",")
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise OpenwaterError(f"{file}, {place}: {error}.") from error
        values = parse_numbers([cell.strip(", \t") for cell in cells], file, place)
        is_ragged = bool(table) and len(values) != len(table[0][1])
        has_thousands = delimiter == "," and re.search(r'"[1-9]\d{0,2},\d{3}"', line)
        if len(values) < 6 or not values[0].is_integer() or is_ragged or has_thousands:
            raise OpenwaterError(
                f"{file}, {place}: expected MOT's {COLUMNS}, with as many values in every row and no "
                f"thousands separators, but found '{line:.60}'."
            )
        table.append((place, values))
    return table


def _row(file: Path, place: str, values: list[float], classes: list[str]) -> tuple[int, Row]:
    frame, _, x, y, width, height = values[:6]
    ignored = len(values) > 6 and values[6] == 0
    name: str | None
    # The first MOT benchmark has no classes: its ten columns end in a position in the world.
    if len(values) < 8 or values[7] == -1 or (len(values) == 10 and len(classes) < 2):
        name = classes[0] if len(classes) == 1 else "object"
    elif classes:
        name = classes[class_number(values[7], len(classes), file, place, "that are named", first=1) - 1]
    else:  # the benchmarks give occluders and reflections numbers of their own, but never score them
        name = None if ignored else f"class_{class_number(values[7], None, file, place, 'of MOT')}"
    return int(frame), Row(place, name, (x, y, x + width, y + height), ignored)


def _frames_folder(file: Path, sequence: Path, folders: list[Path], alone: bool) -> Path:
    found = [folder for folder in folders if folder.is_relative_to(sequence)]
    found = found or [folder for folder in folders if sequence.name in folder.parts[-2:]]
    if not found and alone:
        found = folders
    found = [folder for folder in found if folder.name.lower() == "img1"] or found
    if len(found) != 1:
        problem = f"could be in {found[0]} or {found[1]}" if found else "are missing"
        raise OpenwaterError(
            f"The frames for MOT's {file} {problem}. Put them, as images, in {sequence / 'img1'}, "
            "or name their folder with data.images=FOLDER."
        )
    return found[0]


def _images_by_frame(file: Path, images: list[Path], frames: set[int]) -> dict[int, Path]:
    """Frames go by the numbers in the images' names or, as CVAT counts uploaded photos, by their order."""
    matches = [re.fullmatch(r"(\D*)(\d{1,15})", image.stem) for image in images]
    numbers = {int(match[2]): image for match, image in zip(matches, images, strict=True) if match}
    first = 0 if 0 in frames else 1
    shift = first if 0 in numbers else 0  # CVAT's frame_000000 is frame 1
    readings = []
    if len(numbers) == len(images):
        readings.append({number + shift: image for number, image in numbers.items()})
    if not all(match and match[1].lower() in ("", "frame_", "frame", "img") for match in matches):
        for ordered in (sorted(images), sorted(images, key=lambda image: counting_key(image.name))):
            readings.append(dict(enumerate(ordered, first)))
    complete = [reading for reading in readings if frames <= reading.keys()]
    if readings and not complete:
        lost = min(frames - readings[0].keys())
        raise OpenwaterError(f"{file} labels frame {lost}, whose image is missing from {images[0].parent}.")
    if not complete or any(other[frame] != complete[0][frame] for other in complete for frame in frames):
        raise OpenwaterError(
            f"The names in {images[0].parent} do not say which image is which frame of {file}. "
            "Name each after its frame, as MOT does: 000001.jpg, 000002.jpg and so on."
        )
    return complete[0]
