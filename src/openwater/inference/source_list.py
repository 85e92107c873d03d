"""sources.json: where the footage of a search lay, and which files it had, in the order of searching."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from openwater.files import write_file
from openwater.inference.sources import Kind, Source
from openwater.outputs import FORMAT

SOURCES = "sources.json"
LIVE_PREDICTIONS = "predictions.jsonl"  # in place of predictions.json, if the source is live


@dataclass(frozen=True)
class SourceFile:
    file_name: str
    is_video: bool
    bytes: int | None = None  # the next flight's card has the same path and names, but other sizes


@dataclass(frozen=True)
class SourceList:
    folder: str | None  # in which the names count. None for a camera or a URL
    max_frames: int | None
    files: list[SourceFile]


def write_source_list(folder: Path, sources: list[Source], max_frames: int | None) -> None:
    root, first = None, sources[0]
    if isinstance(first.location, Path):
        root = str(first.location.absolute().parents[first.name.count("/")])
    files = [
        SourceFile(source.name, source.kind is Kind.VIDEO, _size_of(source))
        for source in sources
        if source.kind is not Kind.PASSED_OVER
    ]
    listed = {"format": FORMAT} | asdict(SourceList(root, max_frames, files))
    write_file(folder / SOURCES, json.dumps(listed, indent=2) + "\n")  # escaped, as a name may not be UTF-8


def _size_of(source: Source) -> int | None:
    with suppress(OSError):
        return source.location.stat().st_size if isinstance(source.location, Path) else None
    return None
