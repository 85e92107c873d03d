"""What the formats with a text file per image share: finding the files and splitting their rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from openwater.data.formats.finder import ImageFinder, original_name
from openwater.data.formats.records import (
    Record,
    Row,
    check_box_count,
    number_classes,
    read_limited,
    read_lines,
)
from openwater.data.formats.split_lists import listed_split
from openwater.data.formats.tree import Tree, image_stem
from openwater.errors import OpenwaterError

NAMES_FILES = ("classes.txt", "labels.txt", "_classes.txt", "_darknet.labels")
FILES_SAMPLED = 9  # per folder
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
MOT_FILE = re.compile(r"(gt|det)(_\w+_half)?", re.IGNORECASE)
DOTA_HEADER = re.compile(r"""["']?(imagesource|gsd|acquisition dates?)["']?\s*:""", re.IGNORECASE)
_SEPARATOR = re.compile(r"""[,;"']""")


def split_fields(line: str) -> list[str]:
    """A comma is a decimal mark where something else separates the fields, and a separator otherwise."""
    spaced = line.split()
    if _SEPARATOR.search(line):
        spaced = [field for word in line.replace(";", " ").split() if (field := word.strip(",\"'"))]
    return spaced if len(spaced) >= 5 else re.findall(r"[^\s,;()\"']+", line)


def format_of(file: Path) -> str | None:
    """What its first row looks like; "" for an empty file, and None for one that holds no boxes."""
    text = read_limited(file)[:4096].decode(errors="ignore").replace("\0", "").lstrip("\ufeff")
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    rows = [line for line in lines if not DOTA_HEADER.match(line)]
    for row in rows[:2]:  # the first may be a header
        values = split_fields(row)
        if re.match(r"\(\s*-?\d.*\).*\(", row):
            return "nwpu"
        if len(values) == 8 and all(value.lstrip("-").isdecimal() for value in values):
            return "visdrone"
        numbers = [bool(NUMBER.fullmatch(value)) for value in values]
        if len(values) > 8 and all(numbers[:8]) and (not numbers[8] or len(rows) < len(lines)):
            return "dota"
        if len(values) >= 4 and all(numbers[1:]):
            return "yolo"
    return None if rows else ""


def find(tree: Tree) -> dict[str, list[Path]]:
    """The label files of each text format. A folder's format is what most of a sample of its files have."""

    def has_image(file: Path) -> bool:
        stems = tree.image_stems
        return image_stem(file.stem) in stems or image_stem(original_name(file.stem)) in stems

    folders = defaultdict(list)
    for file in tree.labels(".txt"):
        is_mot = MOT_FILE.fullmatch(file.stem) and not has_image(file)
        if not (is_mot or file.name.lower() in NAMES_FILES or listed_split(file)):
            folders[file.parts[:-1]].append(file)
    found: dict[str, list[Path]] = defaultdict(list)
    undecided = []
    for files in folders.values():
        formats = Counter(islice(filter(None, map(format_of, files)), FILES_SAMPLED))
        if not formats:
            undecided += [
                f for f in files if has_image(f) and (tree.is_among_labels(f) or format_of(f) == "")
            ]
        else:
            found[formats.most_common(1)[0][0]] += [f for f in files if has_image(f) or format_of(f)]
    return {name: files + undecided for name, files in found.items()}


def read_rows(file: Path) -> list[tuple[str, str]]:
    """The place and text of each line that is no comment."""
    return [(place, line) for place, line in read_lines(file) if not line.startswith("#")]


def paired_rows(
    tree: Tree, files: list[Path], images: Iterable[Path]
) -> Iterator[tuple[Path, Path, list[tuple[str, str]]]]:
    """Each file's image, the file, and its rows."""
    finder = ImageFinder(tree, images)
    for file in files:
        if (image := finder.find(file.stem, file, tree.place(file).split)) is None:
            raise OpenwaterError(
                f"The image for {file} is missing, and these labels do not state its size. Add it, remove "
                "the label file, or name the images' folder with data.images=FOLDER."
            )
        rows = read_rows(file)
        check_box_count(len(rows), file)
        yield image, file, rows


def read_records(
    tree: Tree, files: list[Path], images: Iterable[Path], parse: Callable[[Path, str, str], Row | None]
) -> list[Record]:
    """A record for each file, with `parse(file, place, line)` for each of its rows."""
    return [
        Record(image, file, [row for place, line in rows if (row := parse(file, place, line))])
        for image, file, rows in paired_rows(tree, files, images)
    ]


def classes_by_name(tree: Tree, records: list[Record], own_list: str = "labelmap.txt") -> dict[str, int]:
    """For a format whose rows name their class: in the order of a tool's list, and then alphabetically."""
    declared = []
    if file := next((f for f in tree.others if f.name.lower() in (own_list, "classes.txt")), None):
        names = [line.split(":")[0] for _, line in read_rows(file)]
        declared = [name for name in names if name.strip("_") != "background"]
    seen = {row.name for record in records for row in record.rows if row.name}
    return number_classes([*declared, *sorted(seen)])


def class_number(value: float, count: int | None, file: Path, place: str, known: str, first: int = 0) -> int:
    if not value.is_integer() or value < first or (count is not None and value >= first + count):
        span = f"run from {first} to {first + count - 1}" if count else "are whole numbers from 0"
        raise OpenwaterError(f"{file}, {place}: the class is {value:g}, but the classes {known} {span}.")
    return int(value)
