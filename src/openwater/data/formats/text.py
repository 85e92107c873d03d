"""What the three formats with a text file per image share: finding the files and splitting their rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

from openwater.data.formats.finder import ImageFinder
from openwater.data.formats.records import Record, Row, check_box_count, read_limited, read_lines
from openwater.data.formats.split_lists import listed_split
from openwater.data.formats.tree import Tree, image_stem
from openwater.errors import OpenwaterError

NAMES_FILES = ("classes.txt", "labels.txt", "_classes.txt", "_darknet.labels")
FILES_SAMPLED = 9  # per folder
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)


def split_fields(line: str) -> list[str]:
    """A comma is a decimal mark where something else separates the fields, and a separator otherwise."""
    spaced = [field for word in line.replace(";", " ").split() if (field := word.strip(",\"'"))]
    return spaced if len(spaced) >= 5 else re.findall(r"[^\s,;()\"']+", line)


def _format_of(file: Path) -> str | None:
    """What its first row looks like; "" for an empty file, and None for one that holds no boxes."""
    text = read_limited(file)[:4096].decode("ascii", errors="ignore").replace("\0", "")
    rows = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("#")]
    for row in rows[:2]:  # the first may be a header
        values = split_fields(row)
        if re.match(r"\(\s*-?\d.*\).*\(", row):
            return "nwpu"
        if len(values) == 8 and all(value.lstrip("-").isdecimal() for value in values):
            return "visdrone"
        if len(values) >= 4 and all(NUMBER.fullmatch(value) for value in values[1:]):
            return "yolo"
    return None if rows else ""


def find(tree: Tree, wanted: str) -> list[Path]:
    """The label files of one text format. A folder's format is what most of a sample of its files have."""
    folders = defaultdict(list)
    for file in tree.labels(".txt"):
        if file.name.lower() not in NAMES_FILES and not listed_split(file):
            folders[file.parent].append(file)
    stems = {image_stem(image.name) for image in tree.images} if folders else set()
    found, undecided = [], []
    for files in folders.values():
        formats = Counter(islice(filter(None, map(_format_of, files)), FILES_SAMPLED))
        if not formats:
            paired = [file for file in files if image_stem(file.stem) in stems]
            undecided += [file for file in paired if tree.is_among_labels(file) or _format_of(file) == ""]
        elif formats.most_common(1)[0][0] == wanted:
            found += [file for file in files if image_stem(file.stem) in stems or _format_of(file)]
    return found + undecided if found else []


def read_records(
    tree: Tree, files: list[Path], images: Iterable[Path], parse: Callable[[Path, str, str], Row]
) -> list[Record]:
    """A record for each file, with `parse(file, place, line)` for each of its rows."""
    finder = ImageFinder(tree, images)
    records = []
    for file in files:
        if (image := finder.find(file.stem, file, tree.place(file).split)) is None:
            raise OpenwaterError(
                f"The image for {file} is missing, and these labels do not state its size. Add it, remove "
                "the label file, or name the images' folder with data.images=FOLDER."
            )
        lines = [(place, line) for place, line in read_lines(file) if not line.startswith("#")]
        check_box_count(len(lines), file)
        records.append(Record(image, file, [parse(file, place, line) for place, line in lines]))
    return records


def class_number(value: float, count: int | None, file: Path, place: str, known: str, first: int = 0) -> int:
    if not value.is_integer() or value < first or (count is not None and value >= first + count):
        span = f"run from {first} to {first + count - 1}" if count else "are whole numbers from 0"
        raise OpenwaterError(f"{file}, {place}: the class is {value:g}, but the classes {known} {span}.")
    return int(value)
