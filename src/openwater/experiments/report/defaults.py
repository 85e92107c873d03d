"""Comparing stored settings, in which a key that is left out is the same as one given at its default."""

from typing import Any

from openwater.building import locate
from openwater.errors import OpenwaterError
from openwater.signatures import signature

TARGET = "_target_"
# A report imports nobody's own code.
KNOWN_MODULES = (
    "openwater.parts",
    "openwater.recipes",
    "openwater.transforms",
    "albumentations",
    "torch.optim",
)


def with_defaults(node: Any, like: Any) -> Any:
    """`node`, with the default of each argument that it leaves out and that `like` gives the same class."""
    if isinstance(node, list) and isinstance(like, list) and len(node) == len(like):
        return [with_defaults(item, other) for item, other in zip(node, like, strict=True)]
    if not (isinstance(node, dict) and isinstance(like, dict)) or node.get(TARGET) != like.get(TARGET):
        return node
    filled = {key: with_defaults(value, like.get(key)) for key, value in node.items()}
    if TARGET in node and (missing := [key for key in like if key not in node]):
        defaults = _defaults(node[TARGET])
        filled |= {key: defaults[key] for key in missing if key in defaults}
    return filled


def differences(used: dict[str, Any], wanted: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Each key in which they differ, with its two values."""
    used, wanted = with_defaults(used, wanted), with_defaults(wanted, used)
    pairs = {key: (used.get(key), wanted.get(key)) for key in used | wanted}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def _defaults(target: str) -> dict[str, Any]:
    """Those that a config could spell out."""
    if target.rpartition(".")[0] not in KNOWN_MODULES:
        return {}
    try:
        parameters = signature(locate(target)).parameters
    except OpenwaterError:  # a run from another release may name what this one lacks
        return {}
    return {
        name: list(default) if isinstance(default, tuple) else default
        for name, parameter in parameters.items()
        if isinstance(default := parameter.default, bool | int | float | str | tuple | None)
    }
