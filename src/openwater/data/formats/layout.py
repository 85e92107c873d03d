"""Deciding which format a folder is in, and reading it."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

from openwater.data.formats import aerial, coco, labelme, mot, text, voc, yolo
from openwater.data.formats.records import Part
from openwater.data.formats.tree import Tree
from openwater.errors import OpenwaterError, suggest

Find = Callable[[Tree], list[Path]]
Read = Callable[[Tree, list[Path]], list[Part]]

# People convert these for training and leave them in place, so they are read only if nothing else is there.
ORIGINALS = ("labelme", "dota", "mot")

GETTING_DATA = """\
Download SeaDronesSee Object Detection v2 from https://seadronessee.cs.uni-tuebingen.de and unpack it as
    annotations/instances_train.json    images/train/
    annotations/instances_val.json      images/val/
Or point data.root=PATH at any COCO, YOLO or Pascal VOC data set, or use data=synthetic, which needs none."""


def read_parts(tree: Tree, wanted: str | None, names: Path | None) -> tuple[str, list[Part]]:
    """The format's name and the labels. What is left out goes into the tree's notes."""
    text_files = cache(partial(text.find, tree))

    def find_text(name: str) -> Find:
        return lambda _: text_files().get(name, [])

    formats: dict[str, tuple[Find, Read]] = {
        "coco": (coco.find, coco.read),
        "yolo": (find_text("yolo"), partial(yolo.read, names=names)),
        "voc": (voc.find, voc.read),
        "nwpu": (find_text("nwpu"), aerial.read_nwpu),
        "visdrone": (find_text("visdrone"), aerial.read_visdrone),
        "labelme": (labelme.find, labelme.read),
        "dota": (find_text("dota"), aerial.read_dota),
        "mot": (mot.find, partial(mot.read, names=names)),
    }
    if wanted is not None and wanted not in formats:
        raise OpenwaterError(f"data.format={wanted} is not a format. {suggest(str(wanted), formats)}")

    def search(among: Iterable[str]) -> dict[str, list[Path]]:
        return {name: files for name in among if (files := formats[name][0](tree))}

    if wanted:
        found = search([wanted])
    else:
        found = search(name for name in formats if name not in ORIGINALS) or search(ORIGINALS)
    if len(found) > 1:
        listing = "".join(
            f"\n    data.format={name}    for {first_and_count(files)}" for name, files in found.items()
        )
        raise OpenwaterError(f"{tree.root} has labels in {len(found)} formats. Choose one:{listing}")
    if not found:
        raise OpenwaterError(_nothing_found(tree, wanted))
    [(name, files)] = found.items()
    parts = [part for part in formats[name][1](tree, files) if part.records]
    if not parts:
        raise OpenwaterError(f"No image is listed in {first_and_count(files)}.")
    _check_no_namesakes(tree, parts)
    return name, parts


def first_and_count(files: list[Path]) -> str:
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
    formats = wanted or "COCO, YOLO, Pascal VOC, labelme, DOTA or MOT"
    return f"{tree.root} has no {formats} labels, only {listing}.\n{advice}"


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
