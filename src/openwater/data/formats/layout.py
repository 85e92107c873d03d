"""Deciding which format a folder is in, and reading it."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from openwater.data.formats import aerial, coco, text, voc, yolo
from openwater.data.formats.records import Part, Record
from openwater.data.formats.tree import Tree
from openwater.errors import OpenwaterError, suggest

Find = Callable[[Tree], list[Path]]
Read = Callable[[Tree, list[Path]], list[Part]]

GETTING_DATA = """\
Download SeaDronesSee Object Detection v2 from https://seadronessee.cs.uni-tuebingen.de and unpack it as
    annotations/instances_train.json    images/train/
    annotations/instances_val.json      images/val/
Or point data.root=PATH at any COCO, YOLO or Pascal VOC data set, or use data=synthetic, which needs none."""


def read_parts(tree: Tree, wanted: str | None, names: Path | None) -> tuple[str, list[Part]]:
    """The format's name and the labels. What is left out goes into the tree's notes."""
    formats: dict[str, tuple[Find, Read]] = {
        "coco": (coco.find, coco.read),
        "yolo": (partial(text.find, wanted="yolo"), partial(yolo.read, names=names)),
        "voc": (voc.find, voc.read),
        "nwpu": (partial(text.find, wanted="nwpu"), aerial.read_nwpu),
        "visdrone": (partial(text.find, wanted="visdrone"), aerial.read_visdrone),
    }
    if wanted is not None and wanted not in formats:
        raise OpenwaterError(f"data.format={wanted} is not a format. {suggest(str(wanted), formats)}")
    found = {
        name: files for name, (find, _) in formats.items() if wanted in (name, None) and (files := find(tree))
    }
    if len(found) > 1:
        listing = "".join(f"\n    data.format={name}    for {_some(files)}" for name, files in found.items())
        raise OpenwaterError(f"{tree.root} has labels in {len(found)} formats. Choose one:{listing}")
    if not found:
        raise OpenwaterError(_nothing_found(tree, wanted))
    [(name, files)] = found.items()
    parts = [part for part in formats[name][1](tree, files) if part.records]
    if not parts:
        raise OpenwaterError(f"No image is listed in {_some(files)}.")
    _check_no_namesakes(tree, parts)
    return name, parts + _unclaimed(tree, parts)


def _some(files: list[Path]) -> str:
    return f"{files[0]} and {len(files) - 1:,} more" if len(files) > 1 else str(files[0])


def _nothing_found(tree: Tree, wanted: str | None) -> str:
    kinds = Counter(file.suffix.lower() or file.name for file in [*tree.images, *tree.others])
    if not kinds:
        return f"{tree.root} is empty.\n{GETTING_DATA}"
    listing = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(5))
    if kinds.keys() & {".zip", ".tar", ".gz", ".rar", ".7z"}:
        advice = "Unpack the archive first."
    elif tree.images:
        advice = (
            "data.root must hold both the labels and the images, or name the labels with data.labels=PATH. "
            "From a labelling tool, export as COCO, YOLO or Pascal VOC."
        )
    else:
        advice = GETTING_DATA
    return f"{tree.root} has no {wanted or 'COCO, YOLO or Pascal VOC'} labels, only {listing}.\n{advice}"


def _check_no_namesakes(tree: Tree, parts: list[Part]) -> None:
    """A split with no images of its own may use another's, but not one that is labelled differently there."""
    records = [(part.split, record) for part in parts for record in part.records]
    owners = {record.path: record for split, record in records if tree.place(record.path).split == split}
    for split, record in records:
        owner = owners.get(record.path, record)
        if owner is record or not split or not tree.place(record.path).split:
            continue
        if [row.box for row in owner.rows] != [row.box for row in record.rows]:
            raise OpenwaterError(
                f"The {split} image {record.path.name} of {record.label_file} is missing. "
                f"{record.path} has its name, but {owner.label_file} gives that one other boxes."
            )


def _unclaimed(tree: Tree, parts: list[Part]) -> list[Part]:
    """Images that no label mentions are an unlabelled test split if their folder says so, or are reported."""
    claimed = {record.path for part in parts for record in part.records}
    rest = [image for image in tree.images if image not in claimed]
    test = []
    if all(part.split != "test" for part in parts):
        test = [Record(image) for image in rest if tree.place(image).split == "test"]
        rest = [image for image in rest if tree.place(image).split != "test"]
    if rest:
        tree.notes.append(
            f"Images that no label or split mentions are left out: {_some(rest)}. "
            "If they are empty sea, add their folder with data.background.train=FOLDER."
        )
    return [Part("test", test, parts[0].categories)] if test else []
