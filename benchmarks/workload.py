"""The files that both sides are timed on: real frames, repeated to SeaDronesSee's mix of sizes."""

import json
import shutil
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import yaml

from openwater.data.images import read_image
from openwater.data.index import Dataset, Frame


def write_data_set(source: Dataset, root: Path, train: int, val: int) -> None:
    """In the YOLO layout, which both sides read. Four frames in five are 4K, and the fifth is 1080p."""
    large, small = cycle(_frames(source, 3840)), cycle(_frames(source, 1920))
    copies: dict[Path, Path] = {}  # repeats are links, or a large set would take gigabytes
    for split, count in {"train": train, "val": val}.items():
        images, labels = root / "images" / split, root / "labels" / split
        images.mkdir(parents=True)
        labels.mkdir(parents=True)
        for number in range(count):
            frame = next(large if number % 5 else small)
            image = images / f"{split}{number}.jpg"
            if frame.path in copies:
                image.hardlink_to(copies[frame.path])
            else:
                copies[frame.path] = shutil.copyfile(frame.path, image)
            corners, size = frame.boxes.reshape(-1, 2, 2), [frame.width, frame.height]
            rows = np.column_stack([frame.labels, corners.mean(1) / size, np.ptp(corners, axis=1) / size])
            np.savetxt(labels / f"{split}{number}.txt", rows, "%.6g")
    description = {
        "path": str(root),
        "train": "images/train",
        "val": "images/val",
        "names": list(source.classes),
    }
    (root / "data.yaml").write_text(yaml.safe_dump(description))


def write_many(root: Path, images: int, boxes: int) -> None:
    """In the COCO layout, with tiny images that are mostly links, and eight more to validate on."""
    random, (width, height) = np.random.default_rng(0), (64, 36)
    (root / "annotations").mkdir(parents=True)
    for split, (count, box_count) in {"train": (images, boxes), "val": (8, 50)}.items():
        folder = root / "images" / split
        folder.mkdir(parents=True)
        # Named by clip: frames without one would be decoded and compared, which is another job.
        names = [f"{split}_flight{number // 100}_{number}.jpg" for number in range(count)]
        for number, name in enumerate(names):
            if linked := number % 1000:  # a file has room for only so many links
                (folder / name).hardlink_to(folder / names[number - linked])
            else:
                cv2.imwrite(folder / name, random.integers(256, size=(height, width, 3), dtype=np.uint8))
        corners = random.uniform(0, height - 12, (box_count, 2)).round(1).tolist()
        labels = {
            "categories": [{"id": number, "name": f"class{number}"} for number in range(5)],
            "images": [
                {"id": number, "file_name": name, "width": width, "height": height}
                for number, name in enumerate(names)
            ],
            "annotations": [
                {
                    "id": number,
                    "image_id": number % count,
                    "category_id": number % 5,
                    "bbox": [*corner, 12, 12],
                }
                for number, corner in enumerate(corners)
            ],
        }
        (root / "annotations" / f"instances_{split}.json").write_text(json.dumps(labels))


def write_folder(source: Dataset, folder: Path, count: int) -> None:
    folder.mkdir()
    for number, frame in enumerate(islice(cycle(_frames(source, 3840)), count)):
        shutil.copyfile(frame.path, folder / f"{number}.jpg")


def write_video(source: Dataset, path: Path, count: int) -> None:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, (1920, 1080))
    for frame in islice(cycle(_frames(source, 1920)), count):
        writer.write(cv2.cvtColor(read_image(frame.path), cv2.COLOR_RGB2BGR))
    writer.release()


def _frames(source: Dataset, width: int) -> list[Frame]:
    frames = [frame for split in source.splits.values() for frame in split.frames if frame.width == width]
    if not frames:
        raise SystemExit(f"The benchmark needs frames {width} px wide, as SeaDronesSee has.")
    return frames
