"""Heat maps and effective receptive fields of one model, or of several side by side."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from torch import Tensor

from openwater.data.classes import require_class
from openwater.data.images import fit
from openwater.data.letterbox import letterbox, padded_size
from openwater.errors import OpenwaterError
from openwater.evaluation import heatmaps
from openwater.evaluation.part_hooks import part_paths
from openwater.inference.predictor import Image, Predictor
from openwater.inference.runtimes import TorchRuntime
from openwater.models.contract import as_input

PANEL_INCHES = 4.5


def heat_map(
    predictor: Predictor, image: Image, part: str = "neck", level: int | None = None, name: str | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The image as the model sees it, and a map of its size in [0, 1] of where `part` attends.

    `part` is backbone, pooling, neck or any name of `named_modules()`. `name` narrows it to one of the
    model's own classes.
    """
    runtime, path = _locate(predictor, part)
    label = None if name is None else require_class(name, runtime.card.classes, "name")
    fitted, size = _whole(predictor, image)
    (heat,) = heatmaps.heat_map(runtime.detector, as_input(letterbox([fitted], size)), path, level, label)
    height, width = fitted.shape[:2]
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    return fitted, heat[top : top + height, left : left + width].numpy()


def receptive_field(
    predictor: Predictor, images: Sequence[Image], part: str = "neck", level: int | None = None
) -> Tensor:
    """How much each pixel moves the middle cell of `part`, in [0, 1] and averaged over `images`."""
    runtime, path = _locate(predictor, part)
    fitted, sizes = zip(*(_whole(predictor, image) for image in images), strict=True)
    width, height = map(max, zip(*sizes, strict=True))
    return heatmaps.receptive_field(
        runtime.detector, as_input(letterbox(fitted, (width, height))), path, level
    )


def compare_heat_maps(
    models: Mapping[str, Predictor],
    images: Sequence[Image],
    part: str = "neck",
    level: int | None = None,
    name: str | None = None,
) -> Figure:
    """A row for each image: the image, then each model's heat map on it. Each map has its own scale."""
    figure, grid = _panels(len(images), ["Image", *models], aspect=0.62)
    for (first, *others), image in zip(grid, images, strict=True):
        for axes, predictor in zip(others, models.values(), strict=True):
            fitted, heat = heat_map(predictor, image, part, level, name)
            axes.imshow(fitted)
            axes.imshow(heat, cmap="turbo", vmin=0, vmax=1, alpha=0.55)
        first.imshow(fitted)
    return figure


def compare_receptive_fields(
    models: Mapping[str, Predictor], images: Sequence[Image], levels: Sequence[int], part: str = "neck"
) -> Figure:
    """A row for each level and a column for each model. Under each field is the side that holds 90% of it."""
    figure, grid = _panels(len(levels), list(models), aspect=0.72)
    for row, level in zip(grid, levels, strict=True):
        for axes, predictor in zip(row, models.values(), strict=True):
            field = receptive_field(predictor, images, part, level)
            axes.imshow(field.numpy(), cmap="magma", norm=PowerNorm(0.4, 0, 1))  # or only the peak would show
            axes.set_xlabel(f"P{level}: 90% within {heatmaps.field_side(field)} px")
    return figure


def _whole(predictor: Predictor, image: Image) -> tuple[np.ndarray, tuple[int, int]]:
    """The frame in one piece, whatever the model's views, and its padded size."""
    card = predictor.runtime.card
    fitted = fit(predictor.prepare(image).picture.image, card.image_size)
    return fitted, padded_size(fitted.shape[1], fitted.shape[0], card.views.margin)


def _locate(predictor: Predictor, part: str) -> tuple[TorchRuntime, str]:
    runtime = predictor.runtime
    if not isinstance(runtime, TorchRuntime):
        raise OpenwaterError(
            "Heat maps and receptive fields need gradients. Load the weights, not an export."
        )
    return runtime, part_paths(runtime.detector, runtime.card.architecture).get(part, part)


def _panels(rows: int, titles: Sequence[str], aspect: float) -> tuple[Figure, Sequence[Sequence[Axes]]]:
    figure = Figure((PANEL_INCHES * len(titles), PANEL_INCHES * aspect * rows + 0.3), layout="constrained")
    grid = figure.subplots(rows, len(titles), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for axes, title in zip(grid[0], titles, strict=True):
        axes.set_title(title, parse_math=False)
    return figure, grid.tolist()
