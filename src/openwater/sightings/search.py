"""Reading the folder that `predict` wrote: its detections, and what it says was not searched."""

import json
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from openwater.errors import OpenwaterError, first_line
from openwater.inference.source_list import LIVE_PREDICTIONS, SOURCES, SourceFile, SourceList
from openwater.outputs import PREDICTIONS, RESULT, read_record, read_result
from openwater.sightings.flight import Box
from openwater.sightings.repeats import without_repeats

LIVE = "live source"  # its name, where none was recorded
CHUNK = 1 << 20  # characters
OUTAGE = 3.0  # seconds without a live frame that are worth telling
MOST_NAMED = 10

# The columns of a file's detections. A photo's PLACE is its page, or 0. A video's is the frame's number.
PLACE, SECONDS, LABEL, SCORE, BOX = 0, 1, 2, 3, slice(4, 8)


@dataclass(frozen=True)
class Search:
    folder: Path
    result: dict[str, Any]  # empty if predict was killed before it wrote one
    sources: SourceList  # 0.1.0 wrote none, and then it has only the files with detections
    classes: list[str]
    detections: dict[str, np.ndarray]  # by file. An hour of video has millions, so they are rows of numbers
    live_frames: np.ndarray | None  # (N, 2): the number and the timestamp of each searched frame

    @property
    def status(self) -> str:
        return str(self.result.get("status", "stopped"))

    @property
    def pictures(self) -> int:
        """How many were searched. Without a result, those with detections are all that is known."""
        if self.live_frames is not None:
            return len(self.live_frames)
        if "pictures" in self.result:
            return int(self.result["pictures"])
        return sum(len(np.unique(rows[:, PLACE])) for rows in self.detections.values())

    def searched_files(self) -> list[SourceFile]:
        """Those that a stopped search had not begun are left out."""
        checkpoint = self.result.get("checkpoint")
        if not checkpoint or not (self.folder / SOURCES).exists():
            return self.sources.files
        return self.sources.files[: checkpoint["source"] + bool(checkpoint["position"])]

    def frame_interval(self, file_name: str) -> float:
        """The seconds between the searched frames of a video."""
        if self.live_frames is not None:
            return float(np.median(np.diff(self.live_frames[:, 1]))) if len(self.live_frames) > 1 else 0.0
        last = self.detections[file_name][-1]
        return max(last[SECONDS] / max(last[PLACE], 1), 1 / (self.result.get("frames_per_second") or 1000))

    def unsearched(self) -> list[str]:
        """A sentence on each part of the footage that has not been looked at."""
        sentences = [*self._unfinished(), *self.result.get("unreadable", [])]
        if self.live_frames is not None:
            sentences += _live_outages(self.live_frames[:, 1], self.frame_interval(LIVE))
        if (most := self.sources.max_frames) and any(file.is_video for file in self.sources.files):
            sentences.append(f"No more than the first {most:,} frames of each video were searched.")
        if skipped := sum(self.result.get("skipped_frames", {}).values()):
            rate = self.result["frames_per_second"]
            sentences.append(
                f"Only {rate:g} frames of each second were searched, which left out {skipped:,}."
            )
        return sentences

    def _unfinished(self) -> list[str]:
        if self.status not in ("stopped", "running") or self.live_frames is not None:
            return []
        how = "was stopped before its end" if self.status == "stopped" else "is still running, or was killed"
        if not (checkpoint := self.result.get("checkpoint")) or not (self.folder / SOURCES).exists():
            return [f"The search {how}, and did not record how much of the footage was left."]
        files, position = self.sources.files[checkpoint["source"] :], checkpoint["position"]
        names = [file.file_name for file in files]
        if files and files[0].is_video and position:
            names[0] += f" from frame {position:,} on"
        elif files and position > 1:
            names[0] += f" from page {position:,} on"
        elif position:
            names = names[1:]
        return [
            f"The search {how}. Still to be searched: {name_some(names)}." if names else f"The search {how}."
        ]


def name_some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def _live_outages(timestamps: np.ndarray, interval: float) -> list[str]:
    sentences = ["The source was live, so frames that arrived while the model was busy were not searched."]
    starts = np.flatnonzero(np.diff(timestamps) > max(OUTAGE, 3 * interval))
    clock = [[datetime.fromtimestamp(one, UTC) for one in timestamps[start : start + 2]] for start in starts]
    if spans := [f"{start:%H:%M:%S} to {end:%H:%M:%S}" for start, end in clock]:
        sentences.append(f"No frame was searched at these times in UTC: {name_some(spans)}.")
    return sentences


def read_search(folder: Path) -> Search:
    file = next(
        (folder / name for name in (PREDICTIONS, LIVE_PREDICTIONS) if (folder / name).is_file()), None
    )
    if file is None:
        raise OpenwaterError(f"There is no {PREDICTIONS} in {folder}. Give the output folder of `predict`.")
    result = read_result(folder) if (folder / RESULT).exists() else {}
    try:
        listed = None
        if (folder / SOURCES).exists():
            listed = TypeAdapter(SourceList).validate_python(read_record(folder / SOURCES))
        table, live_frames = _Table(list(result.get("detections", {}))), None
        if file.name == PREDICTIONS:
            for record in _list_entries(file, may_be_cut=result.get("status") == "running"):
                table.add_record(record)
        else:
            live_frames = table.add_live_lines(file, listed.files[0].file_name if listed else LIVE)
        detections = table.by_file()
    except OSError as error:
        raise OpenwaterError(f"Cannot read {file}: {error.strerror or error}.") from error
    except KeyError as error:
        raise OpenwaterError(f"{file} was not written by `predict`: an entry has no {error}.") from error
    except (ValueError, TypeError) as error:
        raise OpenwaterError(f"The search in {folder} is damaged: {first_line(error)}.") from error
    files = list(listed.files) if listed else []
    known = {one.file_name for one in files}
    files += [SourceFile(name, name in table.videos) for name in detections if name not in known]
    sources = SourceList(listed.folder, listed.max_frames, files) if listed else SourceList(None, None, files)
    return Search(folder, result, sources, list(table.labels), detections, live_frames)


class _Table:
    def __init__(self, classes: list[str]) -> None:
        self.labels = {name: label for label, name in enumerate(classes)}
        self.rows: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self.videos: set[str] = set()

    def add_record(self, record: dict[str, Any]) -> None:
        if "frame" in record:
            self._add(record["file_name"], record["frame"], record["seconds"], record)
            self.videos.add(record["file_name"])
        else:
            self._add(record["file_name"], record.get("page", 0), 0, record)

    def add_live_lines(self, file: Path, name: str) -> np.ndarray:
        frames = []
        self.videos.add(name)
        with file.open("rb") as lines:
            for line in lines:
                if line.rstrip().endswith(b"]}") or line.endswith(b"}\n"):  # the last may be half written
                    record = json.loads(line)
                    frames.append((record["frame"], datetime.fromisoformat(record["time"]).timestamp()))
                    for detection in record["detections"]:
                        self._add(name, *frames[-1], detection)
        return np.array(frames).reshape(-1, 2)

    def _add(self, name: str, place: int, seconds: float, record: dict[str, Any]) -> None:
        label = self.labels.setdefault(record["category_name"], len(self.labels))
        left, top, width, height = record["bbox"]
        self.rows[name].extend(
            (place, seconds, label, record["score"], left, top, left + width, top + height)
        )

    def by_file(self) -> dict[str, np.ndarray]:
        tables = {}
        for name in list(self.rows):
            rows = np.frombuffer(self.rows.pop(name)).reshape(-1, BOX.stop)
            if not np.isfinite(rows).all() or (rows[:, BOX][:, 2:] < rows[:, BOX][:, :2]).any():
                raise ValueError(f"{name} has a box of negative size, or a value that is no number")
            tables[name] = rows[np.lexsort((-rows[:, SCORE], rows[:, PLACE]))]
        return tables


def _list_entries(file: Path, may_be_cut: bool) -> Iterator[dict[str, Any]]:
    """One at a time, since `json.load` would take gigabytes for an hour of video."""
    decoder, between = json.JSONDecoder(), re.compile(r"[\s,\[]*")
    text, position = "", 0
    with file.open(encoding="utf-8-sig") as opened:
        while len(text) - position < CHUNK and (chunk := opened.read(CHUNK)):
            text, position = text[position:] + chunk, 0
            try:
                while True:
                    position = between.match(text, position).end()  # type: ignore[union-attr]
                    entry, position = decoder.raw_decode(text, position)
                    yield entry
            except json.JSONDecodeError:  # the list's end, or the chunk's
                continue
    if text[position:].strip() != "]" and not (may_be_cut and len(text) - position < CHUNK):
        raise ValueError(f"{file.name} is cut off, or is not JSON, at {text[position : position + 40]!r}")


def by_picture(rows: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of each frame or page, with one box on each object."""
    for start, end in pairwise([0, *np.flatnonzero(np.diff(rows[:, PLACE])) + 1, len(rows)]):
        picture = rows[start:end]
        yield picture[without_repeats(picture[:, BOX].tolist(), picture[:, LABEL].tolist())]


def box_of(row: list[float]) -> Box:
    left, top, right, bottom = row[BOX]
    return left, top, round(right, 3), round(bottom, 3)  # sums of rounded numbers
