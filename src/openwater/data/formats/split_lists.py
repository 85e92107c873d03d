"""Which split an image is in, for the formats that keep one label file per image."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from openwater.data.formats.finder import ImageFinder
from openwater.data.formats.records import Part, Record, read_lines
from openwater.data.formats.split_names import SPLIT_WORDS, list_word
from openwater.data.formats.tree import Tree, image_stem
from openwater.errors import OpenwaterError

Members = dict[str, set[Path]]  # the images that a list or a data.yaml gives to each split


def listed_split(file: Path) -> str | None:
    """The split of a list such as `train.txt`; None for any other file, such as `test_001.txt`."""
    if file.suffix.lower() != ".txt":
        return None
    return SPLIT_WORDS.get(file.stem.lower().removeprefix("autosplit_"))


def read_list(file: Path, split: str, finder: ImageFinder) -> set[Path]:
    images = set()
    for place, name in read_lines(file):
        # Some lists give the image's label file or its class after it.
        if (image := finder.find(name, file, split) or finder.find(name.split()[0], file, split)) is None:
            raise OpenwaterError(f"{file}, {place}: the image '{name:.200}' is missing.")
        images.add(image)
    return images


def _lists(tree: Tree, records: Sequence[Record]) -> dict[Path, str]:
    """Each list with its split's word. One such as `val_files.txt` counts only if nothing plainer does."""
    read = {record.label_file for record in records}
    other_tasks = ("segmentation", "layout", "action")  # VOC has their lists beside ImageSets/Main
    files = [f for f in tree.others if f not in read and f.suffix.lower() == ".txt"]
    files = [file for file in files if file.parent.name.lower() not in other_tasks]
    plain = {file: file.stem.lower().removeprefix("autosplit_") for file in files if listed_split(file)}
    joined = {file: word for file in files if (word := list_word(file.stem))}
    if plain or not joined or any(tree.place(record.path).split for record in records):
        return plain
    return {file: word for file, word in joined.items() if image_stem(file.stem) not in tree.image_stems}


def listed_members(tree: Tree, records: Sequence[Record]) -> Members:
    lists = _lists(tree, records)
    # VOC keeps the union of train and val beside them.
    divided = {file.parent for file, word in lists.items() if word == "train"}
    members: Members = defaultdict(set)
    if not lists:
        return members
    finder = ImageFinder(
        tree, dict.fromkeys([*tree.images, *(record.path for record in records)]), borrow=True
    )
    unions: set[Path] = set()
    for file, word in lists.items():
        split = SPLIT_WORDS[word]
        if word != "trainval":
            members[split] |= read_list(file, split, finder)
        elif file.parent not in divided:
            unions |= read_list(file, split, finder)
    members["train"] |= unions - members["val"]
    return {split: images for split, images in members.items() if images}


def into_parts(
    tree: Tree, records: list[Record], categories: dict[str, int], members: Members | None = None
) -> list[Part]:
    """Divide records by `members`, or else by any lists, or else by folder names.

    An image with no label file is background if it is listed or lies among labelled images,
    since labelling tools write no file for an empty frame.
    """
    members = members or listed_members(tree, records)
    labelled = {record.path for record in records}
    folders = {path.parent for path in labelled}
    listed = set().union(*members.values())
    bare = [p for p in tree.images if p not in labelled and (p in listed or p.parent in folders)]

    parts: dict[str | None, list[Record]] = defaultdict(list)
    for record in [*records, *map(Record, bare)]:
        if record.path in listed:
            for split, images in members.items():
                if record.path in images:
                    parts[split].append(replace(record))
            continue
        named = tree.place(record.path).split or (record.label_file and tree.place(record.label_file).split)
        if (named or "train") not in members:
            parts[named or None].append(record)
    for name, own in parts.items():
        if name != "test" and all(record.label_file is None for record in own):
            raise OpenwaterError(
                f"No {name or 'train'} image has a label file, starting with {own[0].path}. "
                "Each needs one of the same name, unless it is empty sea."
            )
    return [Part(split, own, categories) for split, own in parts.items()]
