"""Frames decoded once, into files that every worker and every run maps into memory.

An entry is KEY.pixels and then KEY.npz, its table. Only an entry with a table is complete.
"""

import hashlib
import logging
import math
import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from rich.filesize import decimal

from openwater.data.packing import PackedImage
from openwater.data.samples import DecodedSamples, Sample, Samples
from openwater.files import PARTIAL_SUFFIX, atomic_writer, cache_root
from openwater.hardware import usable_memory

log = logging.getLogger(__name__)

VERSION = 4
IN_USE_SECONDS = 24 * 3600  # an entry opened this recently may belong to a running job
KEY = "[0-9a-f]{20}"  # a file of any other name is the user's, and is never removed
DECODED_AT_ONCE = 64
SIZED_FROM = 8  # frames, where the size depends on how well they compress


class CachedSamples:
    def __init__(self, table: Path) -> None:
        self.table = table
        # A few flat arrays, so that forked workers share them instead of copying objects as they touch them.
        with np.load(table) as arrays:
            self.shapes, self.boxes, self.labels = arrays["shapes"], arrays["boxes"], arrays["labels"]
            self.first_box = np.cumsum([0, *arrays["counts"]])
            self.first_byte = np.append(0, arrays["chunk_bytes"].cumsum())
            self.first_chunk = np.append(0, arrays["chunk_counts"].cumsum())
            self.packed = bool(arrays["packed"])

    @cached_property
    def pixels(self) -> np.ndarray:
        return np.asarray(np.memmap(self.table.with_suffix(".pixels"), np.uint8, "r"))

    def __reduce__(self) -> tuple[Any, ...]:
        return CachedSamples, (self.table,)

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, index: int) -> Sample:
        def chunk(number: int) -> np.ndarray:
            start, stop = self.first_byte[self.first_chunk[index] + number :][:2]
            return self.pixels[start:stop]

        shape = tuple(self.shapes[index].tolist())
        image = PackedImage(shape, chunk) if self.packed else chunk(0).reshape(shape)
        rows = slice(self.first_box[index], self.first_box[index + 1])
        return Sample(image, self.boxes[rows], self.labels[rows])


@dataclass(frozen=True)
class Entry:
    table: Path
    size: int  # bytes
    last_used: float

    def description(self) -> str:
        with np.load(self.table) as arrays:
            return str(arrays["description"])

    def remove(self) -> None:
        self.table.unlink()
        self.table.with_suffix(".pixels").unlink()


def cache_frames(source: DecodedSamples, budget_gb: float) -> Samples:
    """The same samples from the cache, which is built if need be; or `source` itself if they do not fit."""
    source = _fastest_form(source, budget_gb * 1e9)
    table = _folder() / f"{_key(source)}.npz"
    if not _is_complete(table):
        with _lock():
            if not _is_complete(table) and not _build(source, table, budget_gb * 1e9):
                return source
    os.utime(table)
    return CachedSamples(table)


def bytes_to_build(source: DecodedSamples, budget_gb: float = 0) -> int:
    source = _fastest_form(source, budget_gb * 1e9)
    return 0 if _is_complete(_folder() / f"{_key(source)}.npz") else _size(source)


def entries() -> list[Entry]:
    """Least recently used first."""
    found = [
        Entry(table, table.with_suffix(".pixels").stat().st_size, table.stat().st_mtime)
        for table in _folder().glob("*.npz")
        if re.fullmatch(KEY, table.stem) and _is_complete(table)
    ]
    return sorted(found, key=lambda entry: entry.last_used)


def clear() -> None:
    with _lock():
        for entry in entries():
            entry.remove()
        _remove_leftovers()


def _folder() -> Path:
    return cache_root() / "frames"


def _lock() -> FileLock:
    _folder().mkdir(parents=True, exist_ok=True)
    return FileLock(_folder() / ".openwater.lock")


def _is_complete(table: Path) -> bool:
    return table.exists() and table.with_suffix(".pixels").exists()


def _fastest_form(source: DecodedSamples, budget: float) -> DecodedSamples:
    """Frames to crop are kept decoded if that takes at most half of the free room, and of the memory."""
    if not source.packed:
        return source
    decoded = replace(source, keep_decoded=True)
    if _is_complete(_folder() / f"{_key(decoded)}.npz"):
        return decoded
    _folder().mkdir(parents=True, exist_ok=True)
    room = min(budget - sum(entry.size for entry in entries()), shutil.disk_usage(_folder()).free)
    return decoded if _size(decoded) <= min(room, usable_memory()) / 2 else source


def _key(source: DecodedSamples) -> str:
    form = source.long_side, source.edit, source.packed, source.keep_decoded
    digest = hashlib.sha256(repr((VERSION, *form, source.split.fingerprint())).encode())
    for frame in source.split.frames:
        status = frame.path.stat()
        digest.update(repr((status.st_ino, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:20]


def _size(source: DecodedSamples) -> int:
    pixels = [math.prod(source.size_of(frame)) for frame in source.split.frames]
    if not source.packed or source.keep_decoded:
        return 3 * sum(pixels)
    tried = range(0, len(source), -(-len(source) // SIZED_FROM))
    packed = sum(chunk.size for index in tried for chunk in _stored(source, index)[1])
    return round(sum(pixels) * packed / sum(pixels[index] for index in tried))


def _stored(source: DecodedSamples, index: int) -> tuple[Sample, list[np.ndarray]]:
    """A sample, and the chunks of bytes that hold its pixels."""
    sample = source[index]
    return sample, sample.image.blocks() if source.packed else [sample.image]


def _remove_leftovers() -> None:
    """Of builds that were killed. Only safe under the lock."""
    for file in _folder().iterdir():
        is_partial = re.fullmatch(rf"\.{KEY}\.(pixels|npz)\.\d+{re.escape(PARTIAL_SUFFIX)}", file.name)
        lacks_table = re.fullmatch(rf"{KEY}\.pixels", file.name) and not file.with_suffix(".npz").exists()
        if is_partial or lacks_table:
            file.unlink()


def _make_room(needed: int, budget: float) -> bool:
    present = entries()
    idle = [entry for entry in present if time.time() - entry.last_used > IN_USE_SECONDS]
    room = min(budget - sum(entry.size for entry in present), 0.9 * shutil.disk_usage(_folder()).free)
    if needed > room + sum(entry.size for entry in idle):
        return False
    for entry in idle:
        if needed > room:
            entry.remove()
            room += entry.size
    return True


def _build(source: DecodedSamples, table: Path, budget: float) -> bool:
    _remove_leftovers()
    size = _size(source)
    side = f"up to {source.long_side}" if source.packed else source.long_side
    what = f"{len(source)} {source.split.name} frames at {side} px"
    if not _make_room(size, budget):
        log.warning(
            f"The {decimal(size)} of {what} do not fit in the cache, so they are decoded at each use, "
            "which is slower. Raise cache_budget_gb, free some disk, or run `openwater cache clear=true`."
        )
        return False

    room = f"about {decimal(size)}" if source.packed else decimal(size)
    log.info(f"Decoding {what} into the cache: {room} in {_folder()}")
    shapes, boxes, labels, chunk_bytes = [], [], [], []
    with (
        atomic_writer(table.with_suffix(".pixels")) as file,
        ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool,
    ):
        for indices in batched(range(len(source)), DECODED_AT_ONCE):
            for sample, chunks in pool.map(partial(_stored, source), indices):
                file.writelines(chunk.data for chunk in chunks)
                chunk_bytes.append(np.array([chunk.size for chunk in chunks]))
                shapes.append(sample.image.shape)
                boxes.append(sample.boxes)
                labels.append(sample.labels)
    with atomic_writer(table) as file:
        np.savez(
            file,
            shapes=shapes,
            packed=source.packed,
            chunk_bytes=np.concatenate(chunk_bytes),
            chunk_counts=[len(sizes) for sizes in chunk_bytes],
            counts=[len(rows) for rows in labels],
            boxes=np.concatenate(boxes),
            labels=np.concatenate(labels),
            description=f"{what}, from {source.split.frames[0].path.parent.resolve()}",
        )
    return True
