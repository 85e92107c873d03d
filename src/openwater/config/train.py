"""Checking the top-level settings of `train`. Parts and recipes check their own."""

from typing import Any

from openwater.data.views import Views, check_input_side
from openwater.errors import OpenwaterError, check_count, check_number, suggest

MODEL_GROUPS = ("experiment", "model", "backbone", "pooling", "neck", "head", "assigner", "box_loss")
SECTIONS = {
    *MODEL_GROUPS,
    "data",
    "recipe",
    "augmentation",
    "working_size",
    "crops",
    "views",
    "logger",
    "trainer",
    "device",
    "weights",
    "trust",
    "output",
}
LEAST = {
    "epochs": 1,
    "batch_size": 1,
    "image_size": 64,
    "seed": 0,
    "jobs": 1,
    "batches_at_once": 1,
    "workers": 0,
    "cache_budget_gb": 0,
}
CHOICES = {
    "dry_run": (True, False),
    "cuda_graph": (True, False, "auto"),
    "compile": (True, False, "auto"),
    "changed_code": ("ask", "reuse", "retrain"),
}


def check_settings(settings: dict[str, Any]) -> dict[str, Any]:
    known = {*SECTIONS, *LEAST, *CHOICES}
    for key in settings:
        if key not in known:  # from a user's experiment file, where Hydra would let it pass
            raise OpenwaterError(f"There is no key {key}. {suggest(key, known)}")
    for key, least in LEAST.items():
        if not (key in ("workers", "batches_at_once") and settings[key] == "auto"):
            (check_number if key == "cache_budget_gb" else check_count)(key, settings[key], least)
    for key, choices in CHOICES.items():
        if settings[key] not in choices:
            raise OpenwaterError(f"{key} is {' or '.join(map(str, choices)).lower()}, not {settings[key]}.")
    check_image_size(settings["image_size"])
    check_input_side("image_size", settings["image_size"])
    if settings["working_size"] is not None:
        check_count("working_size", settings["working_size"], LEAST["image_size"])
        Views().changed(settings["views"]).check_long_side("working_size", settings["working_size"])
    trainer = settings["trainer"]
    check_count("trainer.check_val_every_n_epoch", trainer["check_val_every_n_epoch"], 1)
    if not isinstance(trainer["devices"], list):
        check_count("trainer.devices", trainer["devices"], 1)
    if trainer["limit_train_batches"] is not None:
        check_count("trainer.limit_train_batches", trainer["limit_train_batches"], 1)
    return settings


def check_image_size(size: Any) -> None:
    check_count("image_size", size, LEAST["image_size"])
    if size != (below := size // 32 * 32):
        raise OpenwaterError(f"image_size is a multiple of 32, such as {below} or {below + 32}, not {size}.")
