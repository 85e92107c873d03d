"""The columns that say in a few words how each row was trained."""

from collections.abc import Callable

from openwater.experiments.runs.stored import StoredSettings


def _optimiser(settings: StoredSettings) -> str:
    recipe, batch_size = settings.recipe, settings.batch_size
    words = [recipe.get("optim", recipe)["_target_"].rpartition(".")[2].removesuffix("Recipe")]
    if "lr" in recipe:  # a user's own recipe may have other keys
        words.append(f"rate {recipe['lr']:g}")
    if update := recipe.get("images_per_update"):
        words.append(f"batch {max(round(update / batch_size), 1) * batch_size}")
    return ", ".join(words)


def _schedule(settings: StoredSettings) -> str:
    recipe, epochs = settings.recipe, settings.epochs
    drops = [str(after) for share in recipe.get("lr_drops", ()) if (after := round(share * epochs)) < epochs]
    words = ["1 epoch" if epochs == 1 else f"{epochs} epochs"]
    if recipe.get("final_lr_fraction", 1) != 1:
        words.append(recipe.get("lr_decay", "linear"))
    elif "final_lr_fraction" in recipe and not drops:
        words.append("constant")
    if drops:
        words.append(f"steps after {' and '.join(drops)}")
    return ", ".join(words)


def _input(settings: StoredSettings) -> str:
    if settings.working_size:
        return f"{settings.image_size} px of {settings.working_size}"
    return f"{settings.image_size} px"


def describe_pretraining(settings: StoredSettings) -> str:
    if settings.weights:
        return "/".join(str(settings.weights).split("/")[-2:])
    if settings.has_pretrained_backbone:
        return f"backbone {settings.backbone.get('name', '')}".strip()
    return "none"


TRAINING_COLUMNS: dict[str, Callable[[StoredSettings], str]] = {  # by heading
    "Optimiser": _optimiser,
    "Schedule": _schedule,
    "Input": _input,
    "Pretraining": describe_pretraining,
}
