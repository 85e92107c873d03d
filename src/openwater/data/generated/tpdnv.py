"""A reconstruction of TPDNV from TinyPerson, DIOR and NWPU VHR-10 (MFEF-YOLO, section 4.2).

The paper names its steps but gives no threshold, and the set itself was never released.
"""

import logging
import random
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from openwater.data.formats.tree import fold_name
from openwater.data.generated.cached_folder import generated_folder
from openwater.data.images import encode_image, fitted_size, read_image
from openwater.data.index import NO_CLASS, Dataset, Frame, Split
from openwater.data.indexing.image_checks import check_images
from openwater.data.indexing.reading import existing_path, read_folder
from openwater.data.indexing.splitting import hold_out
from openwater.data.writers import write_coco_labels
from openwater.errors import OpenwaterError, check_count, check_number

CLASSES = ("sea_person", "earth_person", "ship")
CATEGORY_IDS = (1, 2, 3)
SOURCE_CLASSES = {"tinyperson": CLASSES[:2], "dior": CLASSES[2:], "nwpu": CLASSES[2:]}
FOLDER_HINTS = {"tinyperson": ("tiny",), "dior": ("dior",), "nwpu": ("nwpu", "vhr")}
PAPER_IMAGES = {"train": 1664, "val": 232, "test": 472}
PAPER_OBJECTS = 120_822

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    max_object_size: float
    source_images: int | None
    views: int
    min_scale: float
    min_crop: float
    min_visible: float
    val_fraction: float
    test_fraction: float
    seed: int

    def __post_init__(self) -> None:
        check_number("data.max_object_size", self.max_object_size, 1)
        if self.source_images is not None:
            check_count("data.source_images", self.source_images, 3)
        check_count("data.views", self.views, 1)
        check_count("data.seed", self.seed, 0)
        for key in ("min_scale", "min_crop", "min_visible"):
            check_number(f"data.{key}", getattr(self, key), 0.05, 1)
        for key in ("val_fraction", "test_fraction"):
            check_number(f"data.{key}", getattr(self, key), 0.01, 0.45)


def read_sources(root: Path, given: Mapping[str, str | Path | None]) -> dict[str, Dataset]:
    """Each source, from the folder given for it or else from the one under `root` that has its name."""
    inside = sorted(path for path in root.iterdir() if path.is_dir()) if root.is_dir() else []
    folders = {}
    for source, hints in FOLDER_HINTS.items():
        found = [path for path in inside if any(hint in path.name.lower() for hint in hints)]
        if path := given[source]:
            found = [existing_path(source, path, root)]
        if len(found) != 1:
            seen = f"{' and '.join(path.name for path in found)} could each be" if found else "no folder is"
            raise OpenwaterError(
                f"TPDNV is built from your own copies of TinyPerson, DIOR and NWPU VHR-10, but in {root} "
                f"{seen} {source}. Unpack each into a folder of its name there, or set data.{source}=FOLDER."
            )
        folders[source] = found[0]
    # Some of DIOR's files state a wrong size, and not every copy says that it is DIOR.
    return {
        source: read_folder(folder, drawn_on="upright" if source == "dior" else None)
        for source, folder in folders.items()
    }


def build(sources: Mapping[str, Dataset], recipe: Recipe) -> Path:
    """The set as a COCO folder in the cache."""
    pool = [frame for source, dataset in sources.items() for frame in _select(source, dataset, recipe)]
    if recipe.source_images is not None:
        generator = random.Random(recipe.seed)
        drawn = np.argsort([generator.random() for _ in pool])[: recipe.source_images]
        pool = [pool[position] for position in sorted(drawn)]
    if len(pool) < 3:
        raise OpenwaterError(
            f"Only {len(pool)} source images have an object within data.max_object_size="
            f"{recipe.max_object_size}, too few for three splits."
        )

    def write(folder: Path) -> None:
        log.info("Building TPDNV from %s source images.", f"{len(pool):,}")
        check_images(chosen)
        rest, test, _ = hold_out(pool, len(CLASSES), recipe.test_fraction, recipe.seed)
        train, val, _ = hold_out(
            rest, len(CLASSES), recipe.val_fraction / (1 - recipe.test_fraction), recipe.seed
        )
        for number, (name, frames) in enumerate({"train": train, "val": val, "test": test}.items()):
            views = _write_views(frames, folder / "images" / name, recipe, number)
            write_coco_labels(Split(name, views, CLASSES, CATEGORY_IDS), folder)

    chosen = Split("source", pool, CLASSES, CATEGORY_IDS)
    file_sizes = [frame.path.stat().st_size for frame in pool if frame.path.is_file()]
    return generated_folder("tpdnv", repr((recipe, chosen.fingerprint(), file_sizes)), Path(__file__), write)


def _select(source: str, dataset: Dataset, recipe: Recipe) -> list[Frame]:
    """The frames with a small object of the source's classes. Large ones become regions to ignore."""
    names = [fold_name(name).replace(" ", "_").replace("-", "_") for name in dataset.classes]
    if lacking := [name for name in SOURCE_CLASSES[source] if name not in names]:
        raise OpenwaterError(
            f"{dataset.folders[0]} should be {source}, but has no {' or '.join(lacking)}. "
            f"Its classes are {', '.join(dataset.classes)}."
        )
    mapping = {names.index(name): CLASSES.index(name) for name in SOURCE_CLASSES[source]} | {
        NO_CLASS: NO_CLASS
    }
    frames = []
    for frame in {frame.path: frame for split in dataset.splits.values() for frame in split.frames}.values():
        wanted = np.isin(frame.labels, list(mapping))
        boxes = frame.boxes[wanted]
        large = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1) > recipe.max_object_size**2
        if not (ignored := frame.ignored[wanted] | large).all():
            labels = np.array([mapping[label] for label in frame.labels[wanted]], np.int64)
            name, clip = f"{source}_{frame.path.stem}", frame.clip and f"{source}/{frame.clip}"
            kept = replace(frame, boxes=boxes, labels=labels, ignored=ignored, stated_areas=None)
            frames.append(replace(kept, name=name, clip=clip))
    return frames


def _write_views(frames: list[Frame], folder: Path, recipe: Recipe, stream: int) -> list[Frame]:
    """Each source image as it is, and then augmented."""
    folder.mkdir(parents=True)
    views: list[Frame] = []
    for position, frame in enumerate(frames):
        original = read_image(frame.path)
        generator = np.random.default_rng([recipe.seed, stream, position])
        for number in range(recipe.views):
            image, view = _augment(original, frame, recipe, generator) if number else (original, frame)
            path = folder / f"{len(views) + 1:05}_{frame.name}.jpg"
            path.write_bytes(encode_image(image))
            views.append(replace(view, id=len(views) + 1, name=path.name, clip=frame.clip or frame.name))
    return views


def _augment(
    image: np.ndarray, frame: Frame, recipe: Recipe, generator: np.random.Generator
) -> tuple[np.ndarray, Frame]:
    """Crop around a small object, downscale, and turn by quarters and flip, which keeps boxes tight."""
    full = np.array([frame.width, frame.height])
    size = np.ceil(full * generator.uniform(recipe.min_crop, 1)).astype(int)
    centre = generator.choice(frame.boxes[~frame.ignored]).reshape(2, 2).mean(axis=0)
    corner = np.clip(centre - size * generator.uniform(0.2, 0.8, 2), 0, full - size).astype(int)
    image = image[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]]
    whole = frame.boxes.reshape(-1, 2, 2) - corner  # (N, corner, axis)
    boxes = np.clip(whole, 0, size)
    visible = np.prod(boxes[:, 1] - boxes[:, 0], axis=1) / np.prod(whole[:, 1] - whole[:, 0], axis=1)

    smaller = fitted_size(size[0], size[1], round(size.max() * generator.uniform(recipe.min_scale, 1)))
    image, boxes = cv2.resize(image, smaller, interpolation=cv2.INTER_AREA), boxes * smaller / size

    transpose, mirror, upend = generator.random(3) < 0.5  # together, every quarter turn and flip
    if transpose:
        image, boxes = image.swapaxes(0, 1), boxes[..., ::-1]
    for axis in np.flatnonzero([mirror, upend]).tolist():
        image = np.flip(image, 1 - axis)
        boxes[..., axis] = image.shape[1 - axis] - boxes[:, ::-1, axis]

    seen = visible > 1e-3
    return np.ascontiguousarray(image), replace(
        frame,
        width=image.shape[1],
        height=image.shape[0],
        boxes=boxes.reshape(-1, 4)[seen],
        labels=frame.labels[seen],
        ignored=(frame.ignored | (visible < recipe.min_visible))[seen],
    )


def describe_totals(dataset: Dataset) -> str:
    images = {name: len(split.frames) for name, split in dataset.splits.items()}
    objects = sum(split.class_counts().sum() for split in dataset.splits.values())
    by_split = ", ".join(f"{name} {images[name]:,} ({paper:,})" for name, paper in PAPER_IMAGES.items())
    return (
        "This TPDNV is a reconstruction, so its scores do not compare with the paper's. Its totals, with the "
        f"paper's in brackets: {sum(images.values()):,} images ({sum(PAPER_IMAGES.values()):,}); {by_split}; "
        f"{objects:,} objects ({PAPER_OBJECTS:,})."
    )
