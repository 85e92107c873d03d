"""Writing files so that a crash or a full disk never leaves half of one."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from platformdirs import user_cache_path

from openwater.errors import OpenwaterError

PARTIAL_SUFFIX = ".partial"
OWN_CACHE_FOLDER = "openwater-cache"


@contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` only once it is complete and on disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise OpenwaterError(
            f"Cannot write {path}: {error.strerror or error}. Any earlier copy is unchanged."
        ) from error


def write_file(path: Path, content: str | bytes | memoryview) -> None:
    with atomic_writer(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    write_file(path, json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False) + "\n")


def slug(text: str, longest: int = 100) -> str:
    """Users' text as part of a file's name."""
    return re.sub(r"[^\w.-]+", "_", text)[:longest]


def cache_root() -> Path:
    """Where decoded frames and generated data sets are kept, shared by every run."""
    return Path(os.environ.get("OPENWATER_CACHE") or default_cache_root())


def default_cache_root() -> Path:
    return user_cache_path("openwater")


def cache_folder(kind: str) -> Path:
    """A folder that is ours alone, which `openwater cache` lists and clears. It may not exist yet.

    OPENWATER_CACHE may be a folder where the user has a `kind` of their own, so ours lies inside that.
    """
    return cache_root() / kind / OWN_CACHE_FOLDER
