"""What becomes of the images that have no boxes. One that has labels anywhere is never empty sea."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from openwater.data.formats import coco, mot
from openwater.data.formats.finder import ImageFinder, original_name
from openwater.data.formats.layout import first_and_count
from openwater.data.formats.records import MAX_COCO_BYTES, Part, Record, read_limited
from openwater.data.formats.text import format_of
from openwater.data.formats.tree import Tree, image_stem, is_image, walk
from openwater.data.indexing.split_leaks import identical_images
from openwater.errors import OpenwaterError

LABEL_SUFFIXES = (".txt", ".json", ".xml", ".csv")
# What labelling tools call a shape, including those whose formats we do not read.
SHAPE_WORD = re.compile(rb'bndbox|bbox|xmin|xtl=|<polygon|"points"|"segmentation"|"coordinates"|"regions"')


class KnownLabels:
    """The labels that were read, and those that a setting, a split's list or another format left unread."""

    def __init__(self, tree: Tree, parts: list[Part]) -> None:
        self._tree = tree
        self._records = [record for part in parts for record in part.records]

    @cached_property
    def _unread(self) -> list[Path]:
        read = {record.label_file for record in self._records}
        return [f for f in self._tree.others if f not in read and f.suffix.lower() in LABEL_SUFFIXES]

    def first_unread(self) -> Path | None:
        return next(filter(_holds_shapes, self._unread), None)

    def of(self, images: Sequence[Path]) -> dict[Path, Path | None]:
        """A file that labels each of these images, for those that have one."""
        if not images:
            return {}
        labelled = [record for record in [*self._records, *self._unread_records()] if record.rows]
        # The same name in the same folder is the same picture, saved as another type.
        files = {(record.path.parent, image_stem(record.path.name)): record.label_file for record in labelled}
        keys = {image: (image.parent, image_stem(image.name)) for image in images}
        found = {image: files[key] for image, key in keys.items() if key in files}
        return _copies(images, labelled) | self._named_alike(images) | found

    def _unread_records(self) -> list[Record]:
        """From the formats that label many images in one file."""
        parts = []
        for file in (file for file in self._unread if image_stem(file.stem) not in self._tree.image_stems):
            with suppress(OpenwaterError):  # its damage may be why other labels were chosen
                if file.name.lower() == "gt.txt":
                    parts += mot.read(self._tree.without_notes(), [file])
                elif file.suffix.lower() == ".json" and coco.is_coco(file):
                    parts += coco.read(self._tree, [file])
        return [record for part in parts for record in part.records]

    def _named_alike(self, images: Sequence[Path]) -> dict[Path, Path]:
        """From the formats that have a file for each image."""
        wanted = set(images)
        stems = {image_stem(image.name) for image in images}
        files = [f for f in self._unread if {image_stem(f.stem), image_stem(original_name(f.stem))} & stems]
        namesakes = [image for image in self._tree.images if files and image_stem(image.name) in stems]
        finder = ImageFinder(self._tree, namesakes)
        found: dict[Path, Path] = {}
        for file in filter(_holds_shapes, files):
            split = self._tree.place(file).split
            try:
                owners = [finder.find(file.stem, file, split)]
            except OpenwaterError:  # it could be any of several
                owners = [*finder.candidates(file.stem, file, split)]
            found |= {image: file for image in owners if image in wanted}
        return found


def _holds_shapes(file: Path) -> bool:
    try:
        if file.suffix.lower() == ".txt":
            return bool(format_of(file))
        return bool(SHAPE_WORD.search(read_limited(file, MAX_COCO_BYTES).replace(b"\0", b"").lower()))
    except OpenwaterError:
        return False


def _copies(images: Sequence[Path], labelled: list[Record]) -> dict[Path, Path | None]:
    records = [*labelled, *map(Record, images)]
    return {
        records[position].path: records[group[0]].label_file
        for group in identical_images(records)
        for position in group
        if group[0] < len(labelled) <= position
    }


def settle_unlabelled(tree: Tree, parts: list[Part]) -> list[Part]:
    """The parts without false backgrounds, and with any unlabelled test split. The rest is reported."""
    known = KnownLabels(tree, parts)
    claimed = {record.path for part in parts for record in part.records}
    rest = [image for image in tree.images if image not in claimed]
    test = []
    if all(part.split != "test" for part in parts):
        test = [Record(image) for image in rest if tree.place(image).split == "test"]
        rest = [image for image in rest if tree.place(image).split != "test"]
    kept = _without_false_backgrounds(tree, parts, known)
    if rest:
        tree.notes.append(_left_out_note(rest, parts, known))
    return [*kept, Part("test", test, parts[0].categories)] if test else kept


def _without_false_backgrounds(tree: Tree, parts: list[Part], known: KnownLabels) -> list[Part]:
    is_scored = any(record.rows for part in parts if part.split == "test" for record in part.records)
    empty = [
        (part.split, record)
        for part in parts
        if part.split != "test" or is_scored
        for record in part.records
        if not record.rows
    ]
    if not empty:
        return parts
    owners = {record.path: (part.split, record) for part in parts for record in part.records if record.rows}
    elsewhere = known.of([record.path for _, record in empty if record.label_file is None])
    false = {}
    for split, record in empty:
        if record.label_file is None and record.path in elsewhere:
            false[split, record.path] = elsewhere[record.path]
        elif record.path in owners and owners[record.path][0] != split:
            false[split, record.path] = owners[record.path][1].label_file
    if false:
        (_, image), file = next(iter(false.items()))
        tree.notes.append(
            f"Images that have no boxes here but are labelled elsewhere are left out: {len(false):,}, "
            f"such as {image}, whose picture {file} labels."
        )
    kept = [replace(p, records=[r for r in p.records if (p.split, r.path) not in false]) for p in parts]
    for part in kept:
        bare = [record.path for record in part.records if record.label_file is None]
        if 0 < len(bare) < len(part.records):
            tree.notes.append(
                f"Images with no labels count as empty background: {len(bare):,} in "
                f"{part.split or 'all'}, such as {bare[0]}."
            )
    return [part for part in kept if part.records]


def _left_out_note(images: list[Path], parts: list[Part], known: KnownLabels) -> str:
    note = f"Images that no label or split mentions are left out: {first_and_count(images)}."
    if unread := known.first_unread():
        return f"{note} Labels such as {unread} were not read, and may be theirs."
    folders = {record.path.parent for part in parts for record in part.records if record.rows}
    if any(image.parent in folders for image in images) or known.of(images):
        return note
    return f"{note} If they are empty sea, add their folder with data.background.train=FOLDER."


def _label_folders(images: Path) -> list[Path]:
    """`flight/labels/day` for `flight/images/day`, and the like."""
    parts = images.parts
    mirrors = [
        Path(*parts[:depth], name, *parts[depth + 1 :])
        for depth, part in enumerate(parts)
        if part.lower().endswith("images")
        for name in ("labels", "annotations", "Annotations", "labelTxt")
    ]
    return [folder for folder in mirrors if folder.is_dir()]


def check_backgrounds(tree: Tree, parts: list[Part], folders: Sequence[Path]) -> None:
    """Stop if a folder that was given as empty sea holds a picture that has labels."""
    files = [file for folder in folders for file in walk(folder)]
    images = list(filter(is_image, files))
    files += [file for folder in folders for beside in _label_folders(folder) for file in walk(beside)]
    if labelled := KnownLabels(tree.with_files(files), parts).of(images):
        image, file = next(iter(labelled.items()))
        raise OpenwaterError(
            f"data.background takes only empty sea, but {file} labels the picture in {image}. "
            f"Move the labelled images out of that folder: there are {len(labelled):,}."
        )
