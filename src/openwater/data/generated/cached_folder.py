"""Data sets that are built once and kept in the cache."""

import hashlib
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from openwater.errors import OpenwaterError
from openwater.files import PARTIAL_SUFFIX, cache_root

NAME = re.compile(r"(synthetic|tpdnv)-[0-9a-f]{12}")
LABELS_START = b'{"info": {}, "images": ['  # as `write_coco_labels` has them


def generated_folder(kind: str, settings: str, code: Path, write: Callable[[Path], None]) -> Path:
    """A folder in the cache that `write` fills once. It appears whole, however many jobs ask at once.

    Its name hashes the settings and the generator's `code`, so a change to either builds a new one.
    """
    name = f"{kind}-{hashlib.sha256(settings.encode() + code.read_bytes()).hexdigest()[:12]}"
    folder = cache_root() / "datasets" / name
    if folder.is_dir():
        return folder
    partial = folder.with_name(f".{name}{PARTIAL_SUFFIX}")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{name}.lock")):
            if not folder.is_dir():
                shutil.rmtree(partial, ignore_errors=True)
                write(partial)
                partial.rename(folder)
    except OSError as error:
        raise OpenwaterError(
            f"Cannot write {folder}: {error.strerror or error}. Set OPENWATER_CACHE to another folder."
        ) from error
    return folder


def generated_folders() -> list[Path]:
    """Those that we made, by their names and their labels: the user may keep data sets in the same place."""
    folders = cache_root().glob("datasets/*")
    return [folder for folder in folders if NAME.fullmatch(folder.name) and _has_our_labels(folder)]


def _has_our_labels(folder: Path) -> bool:
    try:
        with (folder / "annotations" / "instances_train.json").open("rb") as labels:
            return labels.read(len(LABELS_START)) == LABELS_START
    except OSError:
        return False
