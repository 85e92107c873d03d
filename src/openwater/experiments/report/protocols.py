"""Each published row's training protocol, from its sweep's manifest and never from today's `conf/`."""

from functools import cache
from pathlib import Path
from typing import Any, cast

from omegaconf import OmegaConf

from openwater.experiments.sweeps.protocol import TrainingProtocol
from openwater.experiments.sweeps.tables import Row
from openwater.files import parse_yaml

# MFEF-YOLO's settings, with the framework defaults of 2024 where the paper is silent.
PAPERS_RECIPE: dict[str, Any] = {
    "_target_": "openwater.recipes.SGDRecipe",
    "epochs": 200,
    "batch_size": 8,
    "images_per_update": 64,
    "lr": 0.01,
    "final_lr_fraction": 0.01,
    "momentum": 0.937,
    "weight_decay": 0.0005,
    "max_grad_norm": 10.0,
    "warmup_epochs": 3,
    "min_warmup_batches": 100,
    "warmup_momentum": 0.8,
    "warmup_bias_lr": 0.1,
    "ema_decay": 0.9999,
    "ema_ramp": 2000,
}


def has_own_recipe(protocol: TrainingProtocol) -> bool:
    return any(protocol.recipe.get(key) != value for key, value in PAPERS_RECIPE.items())


def read_protocol(manifest: dict[str, Any], row: Row) -> TrainingProtocol | None:
    """None unless the row is built and has published figures."""
    if not row.published or row.not_built:
        return None
    if stored := manifest.get("protocols", {}).get(row.label):
        return TrainingProtocol(**stored)
    return _first_release_protocol(row)


def _first_release_protocol(row: Row) -> TrainingProtocol:
    """0.1.0 stored no protocols, so a record of its configs stands in for them."""
    record, name = _first_release(), row.experiment or "yolo11n"
    experiment = next((group for group in record["experiments"] if name in group["names"]), None)
    if experiment is None:  # the user's own
        return TrainingProtocol(**record["recipes"]["paper"], pretrained=False, augmentation=None)

    overrides = dict(override.lstrip("+").partition("=")[::2] for override in row.overrides)
    augmentation = record["augmentations"].get(overrides.get("augmentation", experiment["augmentation"]))
    if augmentation:
        augmentation = _with_overrides(augmentation | {"mixup": 0.0}, row.overrides)  # 0.1.0 had none
    recipe = record["recipes"][experiment["recipe"]]
    return TrainingProtocol(**recipe, pretrained=experiment["pretrained"], augmentation=augmentation)


def _with_overrides(augmentation: dict[str, Any], overrides: list[str]) -> dict[str, Any]:
    own = [item.lstrip("+") for item in overrides if item.lstrip("+").startswith("augmentation.")]
    merged = OmegaConf.merge({"augmentation": augmentation}, OmegaConf.from_dotlist(own))
    return cast(dict[str, Any], OmegaConf.to_container(merged.augmentation))


@cache
def _first_release() -> dict[str, Any]:
    return dict(parse_yaml(Path(__file__).with_name("protocols_0.1.0.yaml").read_bytes()))
