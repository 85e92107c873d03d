"""Finding the files that `data.*` keys name."""

from pathlib import Path

from openwater.errors import OpenwaterError


def existing_path(key: str, value: str | Path, root: Path) -> Path:
    """A path given relative to the data's root or, failing that, to the working folder."""
    written = Path(str(value)).expanduser()
    for path in (root / written, written):
        if path.exists():
            # Links inside the root keep their place in it, since folder names give the splits.
            inside = path.is_relative_to(root) and ".." not in path.parts
            return path if inside else path.resolve()
    raise OpenwaterError(f"data.{key}={value} does not exist, either under {root} or from here.")
