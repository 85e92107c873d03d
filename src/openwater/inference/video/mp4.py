"""The boxes of MP4 and MOV files, and a fragmented MP4, which plays wherever its writing stopped."""

import io
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

TRACK = (b"moov", b"trak")
SAMPLE_TABLE = (*TRACK, b"mdia", b"minf", b"stbl")
DURATION_OFFSETS = {b"mvhd": 16, b"tkhd": 20, b"mdhd": 16}  # in version 0 of each


class Box(NamedTuple):
    kind: bytes
    start: int  # of its content
    end: int  # as it states, which may be past the file's


def read_boxes(file: BinaryIO, position: int, end: int) -> Iterator[Box]:
    """The boxes from `position` on, up to the first bytes that are none."""
    while position + 8 <= end:
        file.seek(position)
        size, kind, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        header = 16 if size == 1 else 8
        size = long_size if size == 1 else size or end - position
        if size < header or kind == bytes(4):
            return
        yield Box(kind, position + header, position + size)
        position += size


def find_box(file: BinaryIO, *kinds: bytes, inside: Box | None = None) -> Box | None:
    box = inside or Box(b"", 0, file.seek(0, io.SEEK_END))
    for kind in kinds:
        found = next((child for child in read_boxes(file, box.start, box.end) if child.kind == kind), None)
        if found is None:
            return None
        box = found
    return box


def read_box(file: BinaryIO, *kinds: bytes, inside: Box | None = None) -> bytes:
    """The content of the first box at that path, or nothing."""
    if (box := find_box(file, *kinds, inside=inside)) is None:
        return b""
    file.seek(box.start)
    return file.read(box.end - box.start)


def presented_seconds(path: Path) -> float:
    """How long the picture lasts once an edit list has trimmed it. Infinite if the file does not say."""
    with path.open("rb") as file:
        movie = find_box(file, b"moov")
        if movie is None or movie.end > path.stat().st_size or find_box(file, b"mvex", inside=movie):
            return math.inf
        header = read_box(file, b"mvhd", inside=movie)
        scale = int.from_bytes(header[20:24] if header[:1] == b"\1" else header[12:16])
        for track in read_boxes(file, movie.start, movie.end):
            if track.kind == b"trak" and read_box(file, b"mdia", b"hdlr", inside=track)[8:12] == b"vide":
                header = read_box(file, b"tkhd", inside=track)
                duration = int.from_bytes(header[28:36] if header[:1] == b"\1" else header[20:24])
                return duration / scale if duration and scale else math.inf
    return math.inf


class Clip:
    """A short, plain MP4 of one track without B-frames, to be appended to a fragmented one.

    There, each of its frames lasts `stretch` times as long.
    """

    def __init__(self, content: bytes, stretch: float = 1) -> None:
        self.file = io.BytesIO(content)
        self.data = read_box(self.file, b"mdat")
        table = read_box(self.file, *SAMPLE_TABLE, b"stsz")
        common_size, count = int.from_bytes(table[4:8]), int.from_bytes(table[8:12])
        self.sizes = [common_size] * count if common_size else _integers(table[12:])
        self.key_frames = _integers(read_box(self.file, *SAMPLE_TABLE, b"stss")[8:])  # none means all
        self.frame_ticks = round(stretch * int.from_bytes(read_box(self.file, *SAMPLE_TABLE, b"stts")[12:16]))

    def holds(self, frames: int) -> bool:
        return len(self.sizes) == frames and sum(self.sizes) == len(self.data)

    def header(self) -> bytes:
        """The start of a fragmented file for clips like this one."""
        movie = find_box(self.file, b"moov")
        assert movie
        defaults = _box(b"mvex", _box(b"trex", _pack(0, 1, 1, self.frame_ticks, 0, 0)))
        brands = _box(b"ftyp", b"iso5", _pack(512), b"iso5iso6mp41")
        return brands + _box(b"moov", self._without_samples(movie), defaults)

    def _without_samples(self, parent: Box) -> bytes:
        parts = []
        for box in read_boxes(self.file, parent.start, parent.end):
            content = bytearray(read_box(self.file, inside=box))
            if box.kind == b"stbl":
                description = _box(b"stsd", read_box(self.file, b"stsd", inside=box))
                tables = [_box(kind, bytes(8)) for kind in (b"stts", b"stsc", b"stco")]
                parts.append(_box(box.kind, description, *tables, _box(b"stsz", bytes(12))))
            elif box.kind in SAMPLE_TABLE:
                parts.append(_box(box.kind, self._without_samples(box)))
            elif box.kind != b"edts":
                if offset := DURATION_OFFSETS.get(box.kind):
                    content[offset : offset + 4] = bytes(4)
                parts.append(_box(box.kind, bytes(content)))
        return b"".join(parts)

    def fragment(self, frames_before: int) -> bytes:
        samples = b"".join(
            _pack(size, 0x02000000 if number in self.key_frames or not self.key_frames else 0x01010000)
            for number, size in enumerate(self.sizes, 1)
        )

        def index(data_offset: int) -> bytes:
            track = _box(b"tfhd", _pack(0x020000, 1))  # offsets count from this fragment
            time = _box(b"tfdt", _pack(1 << 24), (frames_before * self.frame_ticks).to_bytes(8))
            run = _box(b"trun", _pack(0x000601, len(self.sizes), data_offset), samples)  # sizes and flags
            return _box(b"moof", _box(b"mfhd", _pack(0, frames_before + 1)), _box(b"traf", track, time, run))

        return index(len(index(0)) + 8) + _box(b"mdat", self.data)


def whole_fragments(file: BinaryIO, size: int) -> tuple[int, int]:
    """The bytes and the frames of the complete fragments within the first `size` bytes."""
    length = frames = announced = 0
    for box in read_boxes(file, 0, size):
        if box.kind == b"moof" and box.end <= size:
            announced = int.from_bytes(read_box(file, b"traf", b"trun", inside=box)[4:8])
        elif box.kind == b"mdat" and box.end <= size:
            length, frames = box.end, frames + announced
    return length, frames


def frame_size(file: BinaryIO) -> tuple[int, int]:
    width, height = _integers(read_box(file, *TRACK, b"tkhd")[-8:])
    return width >> 16, height >> 16


def _box(kind: bytes, *parts: bytes) -> bytes:
    return b"".join([_pack(8 + sum(map(len, parts))), kind, *parts])


def _pack(*values: int) -> bytes:
    return struct.pack(f">{len(values)}I", *values)


def _integers(data: bytes) -> list[int]:
    return list(struct.unpack_from(f">{len(data) // 4}I", data))
