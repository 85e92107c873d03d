"""Checking the values of `data.*` keys."""

import math
from pathlib import Path

from openwater.errors import OpenwaterError


def check_count(key: str, value: object, least: int) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < least:
        raise OpenwaterError(f"data.{key} must be a whole number, {least} or more, not {value!r}.")


def check_number(key: str, value: object, least: float, most: float = math.inf) -> None:
    if not isinstance(value, int | float) or not least <= value <= most:
        span = f"from {least} to {most}" if math.isfinite(most) else f"of {least} or more"
        raise OpenwaterError(f"data.{key} must be a number {span}, not {value!r}.")


def existing_path(key: str, value: str | Path, root: Path) -> Path:
    """A path given relative to the data's root or, failing that, to the working folder."""
    written = Path(str(value)).expanduser()
    for path in (root / written, written):
        if path.exists():
            # Links inside the root keep their place in it, since folder names give the splits.
            inside = path.is_relative_to(root) and ".." not in path.parts
            return path if inside else path.resolve()
    raise OpenwaterError(f"data.{key}={value} does not exist, either under {root} or from here.")
