"""Images and clips that more than one split has."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from openwater.data.formats.records import Record
from openwater.data.index import Frame, Overlap, Split

SAMPLE_BYTES = 4096


def identical_images(frames: Sequence[Frame | Record]) -> list[list[int]]:
    """Sets of positions whose files have the same bytes. Each test is run only on what passed the cheaper."""
    groups = [list(range(len(frames)))]
    tests: tuple[Callable[[Path], Hashable], ...] = (lambda path: path.stat().st_size, _middle, _digest)
    for test in tests:
        finer = defaultdict(list)
        for number, group in enumerate(groups):
            for position in group:
                with suppress(OSError):  # the image checks report what cannot be read
                    finer[number, test(frames[position].path)].append(position)
        groups = [group for group in finer.values() if len(group) > 1]
    return groups


def image_tag(frame: Frame) -> str:
    """Short enough to store with weights, and the same wherever the file is and however it is labelled."""
    size = frame.path.stat().st_size if frame.path.is_file() else None
    return hashlib.sha256(ascii((frame.path.name, size)).encode()).hexdigest()[:12]


def _middle(path: Path) -> int:
    with path.open("rb") as file:
        file.seek(path.stat().st_size // 2)
        return hash(file.read(SAMPLE_BYTES))


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def find_overlaps(splits: Iterable[Split]) -> list[Overlap]:
    labelled = [split for split in splits if split.labelled]
    if len(labelled) < 2:
        return []
    owners = [split.name for split in labelled for _ in split.frames]
    frames = [frame for split in labelled for frame in split.frames]
    clips = defaultdict(list)
    for position, frame in enumerate(frames):
        if frame.clip is not None:
            clips[frame.clip].append(position)
    groups = [
        ("image", " = ".join(f"{owners[i]}/{frames[i].name}" for i in group[:4]), group)
        for group in identical_images(frames)
    ]
    groups += [("clip", clip, group) for clip, group in clips.items()]
    counted = (Overlap(kind, name, dict(Counter(owners[i] for i in group))) for kind, name, group in groups)
    return [overlap for overlap in counted if len(overlap.frames) > 1]
