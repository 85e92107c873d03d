"""Reading and writing files, so that a crash or a full disk never leaves half of one."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import yaml
from platformdirs import user_cache_path

from openwater.errors import OpenwaterError

PARTIAL_SUFFIX = ".partial"
OWN_CACHE_FOLDER = "openwater-cache"
SIGNED_WORDS = re.compile(r"[+-] [\w .,+–-]*( \([\w .,+–-]*\))?")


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


def spreadsheet_value(value: float | str | None) -> float | str | None:
    """Spreadsheets run what starts like a formula. A space defuses "+ DySample" and keeps it legible."""
    if not isinstance(value, str) or not value.lstrip().startswith(("=", "+", "-", "@")):
        return value
    return f" {value}" if SIGNED_WORDS.fullmatch(value) else f"'{value}"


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


class _RefusesRepeatedKeys(yaml.composer.Composer):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping = super().compose_mapping_node(anchor)
        seen: dict[str, yaml.Node] = {}
        for key, value in mapping.value:
            if isinstance(key, yaml.ScalarNode):
                first = seen.setdefault(key.value, value)
                if first is not value and yaml.serialize(first) != yaml.serialize(value):
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is given twice, the second time on line "
                        f"{key.start_mark.line + 1}. Keep one."
                    )
        return mapping


class _Loader(_RefusesRepeatedKeys, yaml.SafeLoader):
    pass


class _TextLoader(_RefusesRepeatedKeys, yaml.BaseLoader):
    pass


def parse_yaml(content: str | bytes, *, as_text: bool = False) -> Any:
    """With `as_text` every scalar stays text, so `no` and `1.10` are kept as written. Raises YAMLError."""
    return yaml.load(content, _TextLoader if as_text else _Loader)
