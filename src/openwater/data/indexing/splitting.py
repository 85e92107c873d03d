"""Choosing frames: a held-out share that keeps clips whole, and an evenly spread subset."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from openwater.data.index import Frame, Split
from openwater.data.indexing.clips import connected_components
from openwater.data.indexing.split_leaks import identical_images

DRAWS = 32


class Division(NamedTuple):
    kept: list[Frame]
    held: list[Frame]
    cut_clip: str | None = None  # a clip too large to go to either side whole


def hold_out(frames: Sequence[Frame], classes: int, fraction: float, seed: int) -> Division:
    """Hold out about `fraction` of two or more frames, with every class on both sides where clips allow."""
    groups = _groups(frames)
    target = max(1, round(fraction * len(frames)))
    largest = max(groups, key=len)
    cut_clip = None
    if len(frames) - len(largest) < target / 2:
        # Only the frames at the cut are then neighbours across the split.
        groups.remove(largest)
        cut = max(len(largest) - target, 1)
        groups += [largest[:cut], largest[cut:]]
        cut_clip = frames[largest[0]].clip or frames[largest[0]].name

    sizes = [len(group) for group in groups]
    has_class = np.zeros((len(groups), classes), bool)
    for number, group in enumerate(groups):
        for position in group:
            has_class[number, frames[position].objects] = True

    def draw(generator: random.Random) -> np.ndarray:
        chosen, total = np.zeros(len(groups), bool), 0
        for number in np.argsort([generator.random() for _ in groups]).tolist():
            grown = total + sizes[number]
            if abs(grown - target) < abs(total - target) and grown < len(frames):
                chosen[number], total = True, grown
        if not total:
            chosen[np.argmin(sizes)] = True
        return chosen

    def flaws(chosen: np.ndarray) -> tuple[float, ...]:
        error = abs(np.dot(chosen, sizes) - target) / target
        in_kept, in_held = has_class[~chosen].any(axis=0).sum(), has_class[chosen].any(axis=0).sum()
        return -in_kept, error > 0.5, -in_held, error

    generator = random.Random(seed)  # Python promises the same random() sequence in every version
    best = min((draw(generator) for _ in range(DRAWS)), key=flaws)
    held = {position for number in np.flatnonzero(best) for position in groups[number]}
    return Division(
        [frame for position, frame in enumerate(frames) if position not in held],
        [frame for position, frame in enumerate(frames) if position in held],
        cut_clip,
    )


def hold_out_clip_ends(frames: Sequence[Frame], fraction: float) -> tuple[list[Frame], list[Frame]]:
    """The frames to keep, and the last `fraction` of each clip. Frames of no clip count as one."""
    clips = defaultdict(list)
    for frame in frames:
        clips[frame.clip].append(frame)
    held = {frame for clip in clips.values() for frame in clip[round(len(clip) * (1 - fraction)) :]}
    return [frame for frame in frames if frame not in held], [frame for frame in frames if frame in held]


def _groups(frames: Sequence[Frame]) -> list[list[int]]:
    """Positions that stay together: those of one clip, and copies of one file."""
    first: dict[str, int] = {}
    pairs = [(i, first.setdefault(frame.clip, i)) for i, frame in enumerate(frames) if frame.clip is not None]
    pairs += [(copies[0], copy) for copies in identical_images(frames) for copy in copies[1:]]
    groups = defaultdict(list)
    for position, leader in enumerate(connected_components(len(frames), pairs)):
        groups[leader].append(position)
    return list(groups.values())


def limit_split(split: Split, limit: int | None) -> Split:
    """At most `limit` frames, spread evenly, of which at least half hold objects if that many do."""
    if limit is None or limit >= len(split.frames):
        return split
    full = [frame for frame in split.frames if len(frame.objects)]
    empty = [frame for frame in split.frames if not len(frame.objects)]
    empty_count = max(min(limit * len(empty) // len(split.frames), limit // 2), limit - len(full))
    chosen = {*pick_evenly(full, limit - empty_count), *pick_evenly(empty, empty_count)}
    return replace(split, frames=[frame for frame in split.frames if frame in chosen])


def pick_evenly(frames: Sequence[Frame], count: int) -> list[Frame]:
    count = min(count, len(frames))
    return [frames[step * len(frames) // count] for step in range(count)]
