"""Where a video file's own structure is broken.

FFmpeg steps over such a place without a word, and what it leaves looks just like a pause in a healthy
recording. Only the container can tell the two apart. Nothing here decodes a frame.
"""

import math
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from openwater.inference.video.mp4 import read_boxes

BLOCK = 1 << 20  # bytes read at once


class Mark(NamedTuple):
    """How far a file has been checked, and whether it is broken there."""

    seconds: float
    is_broken: bool = False
    hidden_frames: int = 0  # lost here, and left out of FFmpeg's later timestamps
    states_length: bool = True  # or FFmpeg's frame count is only an estimate from what is left


CUT_OFF = Mark(math.inf, is_broken=True)
CUT_OFF_UNMEASURED = Mark(math.inf, is_broken=True, states_length=False)
BROKEN_SOMEWHERE = Mark(-math.inf, is_broken=True)


def check_container(path: Path, fps: float, declared_frames: int) -> Iterator[Mark]:
    """Marks in the file's order. A container that is not known here gives none."""
    with path.open("rb") as file:
        size, start = os.fstat(file.fileno()).st_size, file.read(1024)
        if start[4:8] in (b"ftyp", b"moov", b"mdat", b"wide", b"free"):
            yield from _check_mp4(file, size)
        elif start.startswith(b"\x1a\x45\xdf\xa3"):
            yield from _check_matroska(file, size)
        elif start.startswith(b"RIFF"):
            yield from _check_avi(file, size, fps, declared_frames)
        elif start.startswith(b"FLV"):
            yield from _check_flv(file, size)
        elif start.startswith(b"\x30\x26\xb2\x75"):
            yield from _check_asf(file, size)
        elif start.startswith(b"\0\0\1\xba"):
            yield from _check_program_stream(file, size)
        else:
            for stride in (188, 192):  # the packets of an .m2ts have four more bytes
                if re.search(_sync_pattern(stride), start):
                    yield from _check_transport_stream(file, size, stride)
                    break


def _read_at(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


def _find(file: BinaryIO, position: int, pattern: bytes) -> int | None:
    while block := _read_at(file, position, BLOCK + 1024):
        if match := re.search(pattern, block):
            return position + match.start()
        position += BLOCK
    return None


def _check_mp4(file: BinaryIO, size: int) -> Iterator[Mark]:
    """Some cameras append data of their own, so bytes that are no box matter only among fragments."""
    end, last_kind = 0, b""
    for box in read_boxes(file, 0, size):
        if box.end > size:
            if box.kind in (b"mdat", b"moof"):
                yield CUT_OFF_UNMEASURED if b"moof" in (box.kind, last_kind) else CUT_OFF
                return
            break
        end, last_kind = box.end, box.kind
    if last_kind == b"moof":
        yield CUT_OFF_UNMEASURED
    elif _find(file, end, rb"moof\0\0\0\x10mfhd") is not None:
        yield BROKEN_SOMEWHERE


SEGMENT, INFO, CLUSTER, BLOCK_GROUP = 0x18538067, 0x1549A966, 0x1F43B675, 0xA0
TIMESTAMP_SCALE, CLUSTER_TIMESTAMP, BLOCKS = 0x2AD7B1, 0xE7, (0xA1, 0xA3)


def _read_element(header: bytes) -> tuple[int, int, int | None] | None:
    """A Matroska element's id, its header's length, and its size if it states one. None if it is invalid."""
    id_length = 9 - header[0].bit_length()
    if id_length > 4 or len(header) <= id_length or not header[id_length]:
        return None
    size_length = 9 - header[id_length].bit_length()
    unknown = (1 << 7 * size_length) - 1
    size = int.from_bytes(header[id_length : id_length + size_length]) & unknown
    return int.from_bytes(header[:id_length]), id_length + size_length, None if size == unknown else size


def _check_matroska(file: BinaryIO, size: int) -> Iterator[Mark]:
    position, end, cluster_end = 0, size, 0
    tick, cluster_time, first_time, seconds = 1e-3, None, None, 0.0
    while position < end:
        if not (header := _read_at(file, position, 24)):
            break
        kind, skip, length = _read_element(header) or (0, 0, None)
        body, following = header[skip:], position + skip + (length or 0)
        if kind in (SEGMENT, INFO, CLUSTER, BLOCK_GROUP):  # their children follow
            if kind == SEGMENT and length:
                end = following
            elif kind == CLUSTER:
                cluster_end, cluster_time = following, None
            position += skip
        elif length is None or following > size or position < cluster_end < following:
            if (cluster := _find(file, position + 1, CLUSTER.to_bytes(4))) is None:
                break
            yield Mark(seconds, is_broken=True)
            position = cluster
        else:
            if kind == TIMESTAMP_SCALE:
                tick = int.from_bytes(body[:length][:8]) / 1e9
            elif kind == CLUSTER_TIMESTAMP and cluster_time is None:
                cluster_time = int.from_bytes(body[:length][:8])
            elif kind in BLOCKS and b"\x80" < body[:1] < b"\x90":  # a track, then a time in the cluster
                time = ((cluster_time or 0) + int.from_bytes(body[1:3], signed=True)) * tick
                first_time = time if first_time is None else first_time
                yield Mark(seconds := time - first_time)
            position = following
    if position < end:
        yield CUT_OFF


def _check_avi(file: BinaryIO, size: int, fps: float, declared_frames: int) -> Iterator[Mark]:
    """An AVI has no timestamps. The frames that it declares and lacks are shared among its holes by size."""
    position, end, frames = 0, 0, 0
    holes: list[tuple[int, int]] = []  # frames before it, and bytes
    while len(header := _read_at(file, position, 8)) == 8:
        kind, length = struct.unpack("<4sI", header)
        if kind == b"RIFF":
            position, end = position + 12, position + 8 + length
        elif position >= end > 8:
            break
        elif kind == b"LIST":
            position += 12
        elif re.fullmatch(rb"[\w ]{4}", kind) and position + 8 + length <= size:
            frames += kind[2:] in (b"dc", b"db")
            position += 8 + length + length % 2
        elif (chunk := _find(file, position + 1, rb"\d\dd[cb]|idx1")) is not None:
            holes.append((frames, chunk - position))
            position = chunk
        else:
            break
    is_cut_off = position < end and not 0 < declared_frames <= frames  # or only its index is missing
    hidden = 0 if is_cut_off else max(declared_frames - frames, 0)
    for before, length in holes:
        if before:
            yield Mark((before - 1) / fps, True, round(hidden * length / sum(hole[1] for hole in holes)))
    if is_cut_off:
        yield CUT_OFF


def _sync_pattern(stride: int) -> bytes:
    return rb"(?s)(?:\x47.{%d}){3}\x47" % (stride - 1)


def _check_transport_stream(file: BinaryIO, size: int, stride: int) -> Iterator[Mark]:
    """Each packet starts with 0x47, and those of one stream count from 0 to 15, over and over."""
    position = _find(file, 0, _sync_pattern(stride)) or 0
    video_id, counter, first_tick, seconds = None, None, None, 0.0
    while size - position >= 188:
        block = _read_at(file, position, BLOCK // stride * stride) + bytes(stride - 188)
        packets = np.frombuffer(block, np.uint8, len(block) // stride * stride).reshape(-1, stride)
        unsynchronised = np.flatnonzero(packets[:, 0] != 0x47)
        packets = packets[: unsynchronised[0]] if len(unsynchronised) else packets
        position += len(packets) * stride

        ids = (packets[:, 1].astype(int) & 0x1F) << 8 | packets[:, 2]
        if video_id is None:
            starts = np.flatnonzero(packets[:, 1] & 0x40)
            video_id = next((ids[row] for row in starts if _video_tick(packets[row]) is not None), None)
        video = packets[(ids == video_id) & (packets[:, 3] & 0x10 > 0)]
        counters = video[:, 3].astype(int) & 15
        steps = np.diff(counters, prepend=counters[:1] if counter is None else counter) % 16
        flags = np.where((video[:, 3] & 0x20 > 0) & (video[:, 4] > 0), video[:, 5], 0)
        is_restart = (flags & 0x80 > 0) | ((flags & 0x40 > 0) & (counters == 0))  # as in joined files
        is_broken = ((steps > 1) & ~is_restart) | (video[:, 1] & 0x80 > 0)
        for row in np.flatnonzero(is_broken | (video[:, 1] & 0x40 > 0)):
            if is_broken[row]:
                yield Mark(seconds, is_broken=True)
            elif (tick := _video_tick(video[row])) is not None:
                first_tick = tick if first_tick is None else first_tick
                yield Mark(seconds := ((tick - first_tick + 2**32) % 2**33 - 2**32) / 90_000)
        counter = counters[-1] if len(counters) else counter

        if len(unsynchronised):
            if (found := _find(file, position, _sync_pattern(stride))) is None:
                break
            yield Mark(seconds, is_broken=True)
            position = found
    if position < size:
        yield CUT_OFF_UNMEASURED


def _video_tick(packet: np.ndarray) -> int | None:
    """The 90 kHz timestamp of the video frame that starts in a transport packet."""
    data = packet.tobytes()
    header = data[5 + data[4] :] if data[3] & 0x20 else data[4:]
    if len(header) < 14 or header[:3] != b"\0\0\1" or header[3] >> 4 != 0xE or not header[7] & 0x80:
        return None
    high, middle, low = struct.unpack(">BHH", header[9:14])
    return (high >> 1 & 7) << 30 | middle >> 1 << 15 | low >> 1


def _check_program_stream(file: BinaryIO, size: int) -> Iterator[Mark]:
    position = 0
    while position < size:
        header = _read_at(file, position, 14).ljust(14, b"\0")
        if header[:3] != b"\0\0\1":
            following = _find(file, position, rb"\0\0\x01[\xb9-\xff]")
            if following is None:
                return
            if following - position > 20:  # a Video CD pads its sectors by so much
                yield BROKEN_SOMEWHERE
                return
            position = following
        elif header[3] == 0xB9:  # an end code
            position += 4
        elif header[3] == 0xBA:  # the header of a pack, in MPEG-2 or MPEG-1
            position += 14 + (header[13] & 7) if header[4] & 0x40 else 12
        else:
            position += 6 + int.from_bytes(header[4:6])
    if position > size:
        yield CUT_OFF_UNMEASURED


def _check_flv(file: BinaryIO, size: int) -> Iterator[Mark]:
    position = 13
    while position < size:
        header = _read_at(file, position, 4)
        if header[0] & 0x1F not in (8, 9, 18):  # audio, video and script
            yield BROKEN_SOMEWHERE
            return
        position += 15 + int.from_bytes(header[1:])
    if position > size:
        yield CUT_OFF


def _check_asf(file: BinaryIO, size: int) -> Iterator[Mark]:
    header_length = int.from_bytes(_read_at(file, 16, 8), "little")
    if header_length + int.from_bytes(_read_at(file, min(header_length + 16, size), 8), "little") > size:
        yield CUT_OFF
