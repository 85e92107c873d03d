"""The corruptions that a model can be scored under, and the augmentations that resemble each.

It imports nothing slow, so that settings can be checked against it. `corruptions` has the pixels.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from openwater.errors import OpenwaterError, suggest

VERSION = 1  # of the pixels. Scores of another version are never compared with this one's
SIMULATED = "The corruptions are simulated."
STRENGTHS = ("light", "moderate", "heavy")
# Kind → transforms of albumentations that rehearse it.
LOOKALIKES = {
    "fog": "RandomFog RandomBrightnessContrast",
    "glare": "RandomSunFlare Illumination",
    "low_light": "RandomGamma RandomBrightnessContrast RandomToneCurve",
    "rain": "RandomRain Spatter",
    "motion_blur": "MotionBlur ZoomBlur Blur GaussianBlur AdvancedBlur Defocus",
    "noise": "GaussNoise ISONoise ShotNoise AdditiveNoise MultiplicativeNoise",
    "compression": "ImageCompression",
}
KINDS = tuple(LOOKALIKES)


def chosen_kinds(corruptions: str | Sequence[str] | None) -> list[str]:
    """Those that the key `corruptions` names, in the order of KINDS."""
    names = [corruptions] if isinstance(corruptions, str) else corruptions or []
    for name in names:
        if name not in (*KINDS, "all"):
            raise OpenwaterError(f"There is no corruption {name}. {suggest(name, (*KINDS, 'all'))}")
    return [kind for kind in KINDS if kind in names or "all" in names]


def rehearsed_kinds(augmentation: dict[str, Any]) -> list[str]:
    """Those that resemble a transform in this config."""
    used = set(_transform_names(augmentation))
    return [kind for kind, names in LOOKALIKES.items() if used.intersection(names.split())]


def _transform_names(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and node.get("p") != 0:
        yield str(node.get("_target_")).rpartition(".")[2]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _transform_names(child)
