"""From a model's file and the caller's settings to a predictor."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from openwater.errors import OpenwaterError, check_count, check_number, suggest
from openwater.evaluation.thresholds import DEFAULT_THRESHOLD, look_up
from openwater.inference.predictor import Predictor
from openwater.inference.runtimes import Runtime, open_runtime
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
                "This model holds no validation scores to meet a recall with. "
                "`openwater evaluate weights=… store=true` writes a copy of its weights that does."
            )
        stored = look_up(card.recall_thresholds, recall)
    given = threshold if isinstance(threshold, Mapping) else dict.fromkeys(card.classes, threshold)
    chosen = {name: stored.get(name, DEFAULT_THRESHOLD) for name in card.classes}
    for name, value in given.items():
        if str(name) not in chosen:
            raise OpenwaterError(f"The model has no class {name}. {suggest(str(name), chosen)}")
        if value is not None:
            check_number("threshold", value, 0, 1)
            chosen[str(name)] = value
    return chosen


def adjust(runtime: Runtime, image_size: int | None, views: Mapping[str, Any] | None = None) -> None:
    """Has a model take frames at another long side, or through other views, than those stored with it."""
    card = runtime.card
    if image_size is not None:
        check_count("image_size", image_size, 1)
    new = replace(card, image_size=image_size or card.image_size, views=card.views.changed(views or {}))
    if runtime.input_size and new.views.tile != card.views.tile:
        raise OpenwaterError("This export has a fixed shape, so its views.tile cannot change.")
    if runtime.input_size and not new.views.tile and new.image_size != card.image_size:
        raise OpenwaterError("This export has a fixed shape, so its image_size cannot change.")
    runtime.card = new


def load(
    path: str | Path,
    *,
    trust: Collection[str] = (),
    threshold: Threshold = None,
    recall: float | None = None,
    image_size: int | None = None,
    views: Mapping[str, Any] | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    precision: str | None = None,
    cuda_graph: bool = False,
) -> Predictor:
    """The predictor of a weights file, a run's folder or an exported model.

    Loading runs no code but openwater's and that of the modules named in `trust`.
    """
    if batch_size is not None:
        check_count("batch_size", batch_size, 1)
    runtime = open_runtime(Path(path).expanduser(), trust, device, precision, cuda_graph)
    adjust(runtime, image_size, views)
    return Predictor(runtime, settle_thresholds(runtime.card, threshold, recall), batch_size)
