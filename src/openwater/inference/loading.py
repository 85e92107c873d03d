"""From a model's file and the caller's settings to a predictor."""

import json
import shlex
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from openwater.data.classes import Renames, map_classes, require_class
from openwater.data.views import Views
from openwater.errors import OpenwaterError, check_count, check_number
from openwater.evaluation.thresholds import DEFAULT_THRESHOLD, look_up
from openwater.inference.class_mapping import mapped_card
from openwater.inference.predictor import Predictor
from openwater.inference.runtimes import CudaGraph, Precision, Runtime, TorchRuntime, open_runtime
from openwater.inference.weights import ModelCard

Threshold = float | Mapping[str, float] | None


def settle_thresholds(
    card: ModelCard, threshold: Threshold = None, recall: float | None = None
) -> dict[str, float]:
    """The stored thresholds, or those for `recall`. `threshold` replaces all, or those it names."""
    stored = card.thresholds or {}
    if recall is not None:
        if not card.recall_thresholds:
            raise OpenwaterError(
                "This model holds no validation scores to meet a recall with at its image_size and views. "
                f"This writes a copy of its weights that does:\n    {_tuning_command(card)}"
            )
        stored = stored | look_up(
            {name: card.recall_thresholds.get(name, []) for name in card.classes}, recall
        )
    given = threshold if isinstance(threshold, Mapping) else dict.fromkeys(card.classes, threshold)
    chosen = {name: stored.get(name, DEFAULT_THRESHOLD) for name in card.classes}
    names = [card.classes[require_class(name, card.classes, "threshold")] for name in given]
    for name, value in zip(names, given.values(), strict=True):
        if names.count(name) > 1:
            raise OpenwaterError(f"threshold names {name} twice. Keep one.")
        if value is not None:
            check_number("threshold", value, 0, 1)
            chosen[name] = value
    return chosen


def make_predictor(
    runtime: Runtime, classes: Renames, threshold: Threshold, recall: float | None, batch_size: int | None
) -> Predictor:
    """`threshold` goes by the names that `classes` gives."""
    mapped = map_classes(runtime.card.classes, classes)
    thresholds = settle_thresholds(mapped_card(runtime.card, mapped), threshold, recall)
    return Predictor(runtime, thresholds, batch_size, mapped)


def set_nms_iou(runtime: Runtime, nms_iou: float) -> None:
    """In the card too, so that a stored copy suppresses as this one did."""
    heads = [module for module in runtime.head.modules() if hasattr(module, "nms_iou")]
    if not heads:
        raise OpenwaterError("This model's head has no nms_iou to set. Leave it out.")
    for head in heads:
        head.nms_iou = nms_iou  # type: ignore[assignment]
    architecture = runtime.card.architecture
    head_config = architecture["head"] | {"nms_iou": nms_iou}
    runtime.card = replace(runtime.card, architecture={**architecture, "head": head_config})


def adjust(runtime: Runtime, image_size: int | None, views: Mapping[str, Any] | None = None) -> None:
    """Has a model take frames at another long side, or through other views, than those stored with it."""
    card = runtime.card
    if image_size is not None:
        check_count("image_size", image_size, 1)
    new = replace(card, image_size=image_size or card.image_size, views=card.views.changed(views or {}))
    if runtime.input_size and new.views.tile != card.views.tile:
        raise OpenwaterError("This export has a fixed shape, so its views.tile cannot change.")
    if runtime.input_size and (new.views.second_look, new.views.first_pass) != (
        card.views.second_look,
        card.views.first_pass,
    ):
        raise OpenwaterError("This export has a fixed shape, so its second look cannot change.")
    if runtime.input_size and not new.views.tile and new.image_size != card.image_size:
        raise OpenwaterError("This export has a fixed shape, so its image_size cannot change.")
    if (new.image_size, new.views.differences()) != (card.image_size, card.views.differences()):
        new.views.check_long_side("image_size", new.image_size)
        new = replace(new, recall_thresholds=None, second_look=None)  # they would promise what is not so
    runtime.card, runtime.size_is_given = new, image_size is not None


def _check_recall_holds(runtime: Runtime, stored: ModelCard, path: Path) -> None:
    """Refuses `recall=` for a model that has been adjusted since `stored` was read from `path`."""
    if stored.recall_thresholds and not runtime.card.recall_thresholds:
        weights = shlex.quote(str(path)) if isinstance(runtime, TorchRuntime) else "WEIGHTS"
        raise OpenwaterError(
            f"The thresholds for recall= were chosen for {' '.join(_resolution_keys(stored, Views()))}, and "
            "another image_size or other views shift the scores. Choose them again, and use weights=tuned:"
            f"\n    {_tuning_command(runtime.card, weights, stored.views)}"
        )


def _tuning_command(card: ModelCard, weights: str = "WEIGHTS", stored: Views | None = None) -> str:
    keys = shlex.join(_resolution_keys(card, stored or Views()))
    return f"openwater evaluate weights={weights} data.root=PATH {keys} store=true output=tuned"


def _resolution_keys(card: ModelCard, base: Views) -> list[str]:
    """The overrides that give a card's size, and its views where they differ from `base`."""
    changed = {key: value for key, value in asdict(card.views).items() if value != getattr(base, key)}
    views = (f"views.{key}={json.dumps(value, separators=(',', ':'))}" for key, value in changed.items())
    return [f"image_size={card.image_size}", *views]


def open_model(
    path: Path,
    *,
    trust: Collection[str] = (),
    recall: float | None = None,
    image_size: int | None = None,
    views: Mapping[str, Any] | None = None,
    device: str = "auto",
    precision: Precision = None,
    cuda_graph: CudaGraph = False,
    to_predict: bool = False,
) -> Runtime:
    """A stored model at the caller's size and views. With `recall`, its stored scores must still hold.

    `to_predict`, it takes the second look that was tuned for it. To be scored, it repeats its run's figures.
    """
    runtime = open_runtime(path, trust, device, precision, cuda_graph)
    runtime.card = stored = _with_tuned_second_look(
        runtime.card, image_size, views if isinstance(views, Mapping) else {}, to_predict
    )
    adjust(runtime, image_size, views)
    if recall is not None:
        _check_recall_holds(runtime, stored, path)
    return runtime


def _with_tuned_second_look(
    card: ModelCard, image_size: int | None, views: Mapping[str, Any], by_default: bool
) -> ModelCard:
    """It holds only for the size and the views that it was tuned with."""
    asked = {key: value for key, value in views.items() if value is not None}
    is_wanted = asked == {"second_look": True} or (by_default and not asked)
    if card.second_look and is_wanted and image_size in (None, card.image_size):
        return card.looking_twice(card.second_look)
    return replace(card, second_look=None) if by_default or "second_look" in asked else card


def load(
    path: str | Path,
    *,
    trust: Collection[str] = (),
    classes: Renames = None,
    threshold: Threshold = None,
    recall: float | None = None,
    image_size: int | None = None,
    views: Mapping[str, Any] | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    precision: str | None = "auto",
    cuda_graph: CudaGraph = "auto",
) -> Predictor:
    """The predictor of a weights file, a run's folder or an exported model.

    Loading runs no code but openwater's and that of the modules named in `trust`.
    """
    if batch_size is not None:
        check_count("batch_size", batch_size, 1)
    runtime = open_model(
        Path(path).expanduser(),
        trust=trust,
        recall=recall,
        image_size=image_size,
        views=views,
        device=device,
        precision=precision,
        cuda_graph=cuda_graph,
        to_predict=True,
    )
    return make_predictor(runtime, classes, threshold, recall, batch_size)
