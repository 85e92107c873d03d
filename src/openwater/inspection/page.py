"""The findings as one self-contained page, and as a few lines for the terminal."""

import base64
from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from openwater.data.augment.pipeline import Augmentation
from openwater.data.images import encode_image
from openwater.data.index import Frame, Split
from openwater.data.indexing.splitting import limit_split
from openwater.data.samples import DecodedSamples, Sample


def sample_pictures(
    split: Split, unusable: Container[Frame], count: int, image_size: int, augmentation: Augmentation
) -> dict[str, list[dict[str, Any]]]:
    """Frames at the input size, as they are and as the first epoch of training would see them."""
    frames = [frame for frame in split.frames if frame not in unusable and frame.path.is_file()]
    shown = limit_split(replace(split, frames=frames), count)
    edit = augmentation.multiplication.for_split(split) if augmentation.multiplication else None
    plain, edited = (DecodedSamples(shown, image_size, each) for each in (None, edit))
    random, epochs_left = np.random.default_rng(0), augmentation.close_mosaic + 1
    return {
        "plain": [_picture(plain[i], frame.name) for i, frame in enumerate(shown.frames)],
        "augmented": [
            _picture(augmentation(edited, i, image_size, epochs_left, random), frame.name)
            for i, frame in enumerate(shown.frames)
        ],
    }


def _picture(sample: Sample, name: str) -> dict[str, Any]:
    return {
        "name": name,
        "height": sample.image.shape[0],
        "width": sample.image.shape[1],
        "jpeg": base64.b64encode(encode_image(sample.image)).decode(),
        "boxes": list(zip(sample.boxes.tolist(), sample.labels.tolist(), strict=True)),
    }


def render_page(
    result: dict[str, Any], pictures: dict[str, list[dict[str, Any]]], shapes: bytes | None
) -> str:
    """`shapes` is the PNG of box width against height."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format, "px": "{:.1f}".format}
    plot = shapes and base64.b64encode(shapes).decode()
    return environment.get_template("report.html.jinja").render(result, pictures=pictures, shapes=plot)


def summary(result: dict[str, Any]) -> str:
    splits, sizes = result["splits"], result["sizes"]
    rows = [["", *splits, f"median px at {result['image_size']}", "out of reach"]]
    for key in ("images", "clips", "objects", "ignore_regions"):
        rows.append([key.replace("_", " "), *(f"{split[key]:,}" for split in splits.values()), "", ""])
    for name in result["classes"]:
        size = sizes and sizes["per_class"].get(name)
        counts = [f"{split['per_class'][name]:,}" for split in splits.values()]
        measures = [f"{size['median']:.1f}", f"{size['unreachable']:.1%}"] if size else ["", ""]
        rows.append([f"  {name}", *counts, *measures])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    table = [row[0].ljust(first) + "".join(map(str.rjust, row[1:], [w + 3 for w in widths])) for row in rows]
    heading = f"{result['name']}: {result['label_format']} labels, detection cap {result['detection_cap']}"
    return "\n".join([heading, *map(str.rstrip, table)])
