"""The `callbacks` config group: any Lightning callback, but for those that could not do their work here."""

import os
from pathlib import Path
from typing import Any

from lightning.pytorch import callbacks as stock
from lightning.pytorch.callbacks import Callback, ModelCheckpoint
from lightning.pytorch.utilities.model_helpers import is_overridden

from openwater.building import build, locate
from openwater.errors import OpenwaterError
from openwater.training.checkpoints import checkpoint_folder

# These leave the result as it is. A subclass may not, and says so itself with `only_watches = True`.
WATCHING = (
    stock.DeviceStatsMonitor,
    stock.LearningRateMonitor,
    stock.ModelCheckpoint,
    stock.ModelSummary,
    stock.OnExceptionCheckpoint,
    stock.RichModelSummary,
    stock.RichProgressBar,
    stock.TQDMProgressBar,
    stock.ThroughputMonitor,
)
# These would fight the recipe or the step, mostly without a word.
REFUSED: dict[type, str] = {
    stock.BaseFinetuning: "Use recipe.freeze_backbone=true",
    stock.BatchSizeFinder: "Use batch_size",
    stock.GradientAccumulationScheduler: "Use recipe.images_per_update",
    stock.LearningRateFinder: "Sweep recipe.lr",
    stock.ModelPruning: "Prune the finished weights",
    stock.StochasticWeightAveraging: "The recipe averages the weights itself: see recipe.ema_decay",
    stock.WeightAveraging: "The recipe averages the weights itself: see recipe.ema_decay",
}
NEVER_CALLED = ("on_before_backward", "on_after_backward", "on_before_zero_grad")


def deciding_callbacks(config: dict[str, Any]) -> list[dict[str, Any]]:
    """The configs of those that may change a result, in order. Their names are only labels."""
    return [one for one in config.values() if one and not _only_watches(locate(one["_target_"]))]


def may_change_the_model(config: dict[str, Any]) -> bool:
    return any(locate(one["_target_"]) is not stock.EarlyStopping for one in deciding_callbacks(config))


def _only_watches(kind: Any) -> bool:
    return kind in WATCHING or getattr(kind, "only_watches", False) is True


def build_callbacks(config: dict[str, Any]) -> list[Callback]:
    return [_build_callback(f"callbacks.{name}", one) for name, one in config.items() if one]


def _build_callback(key: str, config: dict[str, Any]) -> Callback:
    callback, target = build(config), config["_target_"]
    if not isinstance(callback, Callback):
        raise OpenwaterError(f"{key}: {target} is not a subclass of lightning.pytorch.Callback.")
    for kind, advice in REFUSED.items():
        if isinstance(callback, kind):
            raise OpenwaterError(f"{key}: {target} does not work with openwater's training step. {advice}.")
    for hook in NEVER_CALLED:
        if is_overridden(hook, callback, Callback):
            raise OpenwaterError(
                f"{key}: {hook} would never be called, since the step runs its own backward passes. "
                "Use on_before_optimizer_step, which sees each update's gradients."
            )
    if isinstance(callback, ModelCheckpoint) and callback.dirpath and "://" not in str(callback.dirpath):
        callback.dirpath = os.fspath(checkpoint_folder(Path(callback.dirpath)))
    return callback
