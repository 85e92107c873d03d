"""Writing an index as a clean COCO or YOLO folder."""

import json
import logging
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from filelock import FileLock, Timeout

from openwater.data.formats.tree import fold_name
from openwater.data.images import encode_image, read_header, read_image
from openwater.data.index import NO_CLASS, Dataset, Frame, Split
from openwater.data.indexing.image_checks import check_images
from openwater.errors import OpenwaterError, suggest
from openwater.files import PARTIAL_SUFFIX, write_json

log = logging.getLogger(__name__)

STAGE = f".convert{PARTIAL_SUFFIX}"
MOVING = "moving.json"  # in the stage, once the copy is whole: the names that are being moved out of it


def convert(dataset: Dataset, format: str, output: Path) -> None:
    """Write a copy that appears whole or not at all, in a folder that is new or empty."""
    writers: dict[str, Callable[[list[Split], Path], None]] = {"coco": _write_coco, "yolo": _write_yolo}
    if format not in writers:
        raise OpenwaterError(f"convert cannot write format={format}. {suggest(str(format), writers)}")
    dataset.check_output(output)
    try:
        _check_empty(output)
        for split in dataset.splits.values():
            check_images(split)
        with _staged(output) as copy:
            splits = list(dataset.splits.values())
            if format == "yolo":
                splits = list(map(_without_only_ignored, splits))
            splits = [_copy_images(split, copy / "images" / split.name) for split in splits]
            writers[format](splits, copy)
    except OSError as error:
        raise OpenwaterError(f"Cannot write {output}: {error.strerror or error}.") from error


def _check_empty(output: Path) -> None:
    if output.exists() and (output.is_file() or set(output.iterdir()) - {output / STAGE, *_left_in(output)}):
        raise OpenwaterError(f"{output} exists, and convert never overwrites. Choose another output=.")


def _left_in(output: Path) -> list[Path]:
    """What a killed convert left outside its stage. 0.1.0 named the stage after its process."""
    moving = output / STAGE / MOVING
    names = json.loads(moving.read_bytes()) if moving.exists() else []
    moved = {name for name in names if not (output / STAGE / "copy" / name).exists()}
    old_stage = re.compile(rf"\.\d+{re.escape(PARTIAL_SUFFIX)}")
    return [entry for entry in output.iterdir() if entry.name in moved or old_stage.fullmatch(entry.name)]


@contextmanager
def _staged(output: Path) -> Iterator[Path]:
    """A folder whose entries reach `output` if all goes well. A dead convert holds no lock."""
    stage = output / STAGE
    stage.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(stage / "lock").acquire(timeout=0)
    except Timeout:
        raise OpenwaterError(f"Another convert is writing {output}. Choose another output=.") from None
    try:
        with lock:
            _check_empty(output)  # another may have finished meanwhile
            for entry in _left_in(output):
                if entry.is_dir():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
            (stage / MOVING).unlink(missing_ok=True)
            if (copy := stage / "copy").exists():
                shutil.rmtree(copy)
            yield copy
            names = sorted(entry.name for entry in copy.iterdir())
            write_json(stage / MOVING, names)
            for name in names:
                (copy / name).rename(output / name)
            (stage / MOVING).unlink()
    finally:
        if not (stage / MOVING).exists():
            shutil.rmtree(stage, ignore_errors=True)


def _copy_images(split: Split, folder: Path) -> Split:
    """One flat folder, with names that are safe and distinct on any system, whatever their extension."""
    folder.mkdir(parents=True)
    frames, taken = [], {"classes", "labels", "train", "val", "test"}  # their .txt would mean something else
    for frame in split.frames:
        stem = re.sub(r'[\x00-\x1f\ud800-\udfff<>:"/\\|?*]', "_", frame.name.removesuffix(frame.path.suffix))
        stem = stem.strip(". ").encode()[-200:].decode(errors="ignore")
        while not stem or fold_name(stem) in taken:
            stem += f"_{frame.id}"
        taken.add(fold_name(stem))
        # Tools disagree about EXIF rotation, so it is applied to the pixels, and without further loss.
        turned = read_header(frame.path).orientation != 1
        path = folder / (stem + (".png" if turned else frame.path.suffix.lower()))
        if turned:
            path.write_bytes(encode_image(read_image(frame.path), ".png"))
        else:
            shutil.copyfile(frame.path, path)
        frames.append(replace(frame, name=path.name, path=path))
    return replace(split, frames=frames)


def _write_coco(splits: list[Split], folder: Path) -> None:
    for split in splits:  # other tools expect one numbering throughout
        write_coco_labels(replace(split, category_ids=splits[0].category_ids), folder)


def write_coco_labels(split: Split, folder: Path) -> None:
    """Ignored boxes become crowds. Those of no class get the category `ignored`, as in SeaDronesSee."""
    ids = dict(enumerate(split.category_ids))
    categories = [{"id": ids[index], "name": name} for index, name in enumerate(split.classes)]
    if any(NO_CLASS in frame.labels for frame in split.frames):
        ids[NO_CLASS] = max(split.category_ids) + 1 if 0 in split.category_ids else 0
        categories.append({"id": ids[NO_CLASS], "name": "ignored"})
    annotations: list[dict[str, Any]] = []
    for frame in split.frames:
        boxes = np.hstack([frame.boxes[:, :2], frame.boxes[:, 2:] - frame.boxes[:, :2]]).round(6)
        rows = zip(boxes.tolist(), frame.areas.tolist(), frame.labels, frame.ignored, strict=True)
        for box, area, label, ignored in rows:
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": frame.id,
                    "category_id": ids[label],
                    "bbox": box,
                    "area": round(area, 6),
                    "iscrowd": int(ignored),
                }
            )
    images = [_coco_image(frame) for frame in split.frames]
    labels = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    write_json(folder / "annotations" / f"instances_{split.name}.json", labels, indent=None)


def _coco_image(frame: Frame) -> dict[str, Any]:
    image: dict[str, Any] = {
        "id": frame.id,
        "file_name": frame.name,
        "width": frame.width,
        "height": frame.height,
    }
    if frame.clip is not None:
        image["source"] = {"video": frame.clip}
    if frame.altitude is not None or frame.pitch is not None:
        image["meta"] = {"altitude": frame.altitude, "gimbal_pitch": frame.pitch}
    return image


def _without_only_ignored(split: Split) -> Split:
    """YOLO has no ignore regions, so a frame with nothing else would be taught as empty sea."""
    frames = [frame for frame in split.frames if len(frame.objects) or not len(frame.boxes)]
    if not frames:
        raise OpenwaterError(
            f"Every box of {split.name} is an ignore region, which only format=coco can hold."
        )
    if lost := len(split.frames) - len(frames):
        log.warning(
            "Images of %s that have only ignore regions are left out: %s. format=coco keeps them.",
            split.name,
            f"{lost:,}",
        )
    return replace(split, frames=frames)


def _write_yolo(splits: list[Split], folder: Path) -> None:
    for split in (split for split in splits if split.labelled):
        (labels := folder / "labels" / split.name).mkdir(parents=True)
        for frame in split.frames:
            boxes = frame.boxes[~frame.ignored] / np.tile([frame.width, frame.height], 2)
            rows = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])
            lines = map("{} {:.8f} {:.8f} {:.8f} {:.8f}\n".format, frame.objects, *rows.T)
            (labels / f"{frame.path.stem}.txt").write_bytes("".join(lines).encode())
        if lost := sum(int(frame.ignored.sum()) for frame in split.frames):
            log.warning(
                "YOLO has no ignore regions, so the %s in %s become background. format=coco keeps them.",
                f"{lost:,}",
                split.name,
            )
    description: dict[str, Any] = {split.name: f"images/{split.name}" for split in splits}
    description |= {"nc": len(splits[0].classes), "names": list(splits[0].classes)}
    (folder / "data.yaml").write_bytes(
        yaml.safe_dump(description, sort_keys=False, allow_unicode=True).encode()
    )
