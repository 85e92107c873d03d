"""How a run was trained, in a few words, from its stored settings."""

from collections.abc import Callable
from typing import Any

Settings = dict[str, Any]


def _optimiser(settings: Settings) -> str:
    recipe = settings["recipe"]
    words = [recipe["_target_"].rpartition(".")[2].removesuffix("Recipe")]
    words += [f"rate {recipe['lr']:g}"] if "lr" in recipe else []  # a user's own recipe may have other keys
    if update := recipe.get("images_per_update"):
        words.append(f"batch {max(round(update / settings['batch_size']), 1) * settings['batch_size']}")
    return ", ".join(words)


def _schedule(settings: Settings) -> str:
    recipe, epochs = settings["recipe"], settings["epochs"]
    shape = [recipe.get("lr_decay", "linear")] if recipe.get("final_lr_fraction", 1) != 1 else []
    drops = [str(after) for share in recipe.get("lr_drops", ()) if (after := round(share * epochs)) < epochs]
    shape += [f"steps after {' and '.join(drops)}"] if drops else []
    if not shape and "final_lr_fraction" in recipe:
        shape = ["constant"]
    return ", ".join([f"{epochs} epoch{'s' * (epochs != 1)}", *shape])


def _pretraining(settings: Settings) -> str:
    if settings.get("weights"):
        return "/".join(str(settings["weights"]).split("/")[-2:])
    backbone = settings["backbone"]
    return f"backbone {backbone.get('name', '')}".strip() if backbone.get("pretrained") else "none"


TRAINING: dict[str, Callable[[Settings], str]] = {  # by heading
    "Optimiser": _optimiser,
    "Schedule": _schedule,
    "Input": lambda settings: (
        f"{settings['image_size']} px" + (f" of {size}" if (size := settings.get("working_size")) else "")
    ),
    "Pretraining": _pretraining,
}
