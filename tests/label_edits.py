"""Ways to change label files that have been written, as users' tools and accidents do."""

import re

import pytest
from label_files import (
    edit_json,
    label_file,
    write,
)

from openwater import datasets
from openwater.data.indexing.image_checks import check_images

FORMATS = ("coco", "yolo", "voc")
each_format = pytest.mark.parametrize("format", FORMATS)


def checked(root, **keys):
    dataset = datasets.folder(root, **keys)
    for split in dataset.splits.values():
        check_images(split)
    return dataset


def respell(change, suffixes=(".json", ".txt", ".xml", ".yaml")):
    def apply(root):
        for file in [file for file in root.rglob("*") if file.suffix in suffixes]:
            write(file, change(file.read_bytes().decode()))

    return apply


def rows(change):
    return respell(lambda text: "".join(change(line) + "\n" for line in text.splitlines()), [".txt"])


def val_json(change):
    return lambda root: edit_json(label_file("coco", root, split="val"), change)


def val_entries(key, change):
    return val_json(lambda labels: [entry.update(change(entry)) for entry in labels[key]])


def xml(pattern, replacement):
    return respell(lambda text: re.sub(pattern, replacement, text), [".xml"])
