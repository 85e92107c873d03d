"""Choosing frames: a held-out share or folds that keep clips whole, and an evenly spread subset."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from openwater.data.index import Frame, Split
from openwater.data.indexing.clips import connected_components
from openwater.data.indexing.split_leaks import identical_images
from openwater.errors import OpenwaterError

DRAWS = 32
MOST_DRAWS = 512  # in search of a division that no lower seed has
SEEDS_COMPARED = 100
GROUPS_COMPARED = 20_000  # over all those seeds: among many groups, two seeds do not meet by chance
UNEVEN_FOLDS = 0.2  # mean departure from equal sizes, beyond which that counts for more than a missing class


class Division(NamedTuple):
    kept: list[Frame]
    held: list[Frame]
    cut_clip: str | None = None  # a clip too large to go to either side whole


def hold_out(frames: Sequence[Frame], classes: int, fraction: float, seed: int) -> Division:
    """Hold out about `fraction` of two or more frames, with every class on both sides where clips allow."""
    groups = _Groups(frames, classes, fraction)
    return groups.divide(min(islice(groups.draws(seed), DRAWS), key=groups.flaws))


def hold_out_anew(frames: Sequence[Frame], classes: int, fraction: float, seed: int) -> Division:
    """As `hold_out`, but never the division that a lower seed has. With few clips, all find one best."""
    groups = _Groups(frames, classes, fraction)
    seeds = [*range(min(seed, SEEDS_COMPARED, GROUPS_COMPARED // len(groups.sizes))), seed]
    taken: dict[bytes, np.ndarray] = {}
    for own in seeds:
        best = min(islice(groups.draws(own), DRAWS), key=groups.flaws)
        if best.tobytes() in taken:
            learnt = groups.kept_classes(best)
            fresh = (one for one in islice(groups.draws(own), MOST_DRAWS) if one.tobytes() not in taken)
            usable = [one for one in fresh if groups.kept_classes(one) >= learnt]
            if not usable:
                raise OpenwaterError(_describe_too_few_splits(seed, len(taken), len(groups.sizes)))
            best = min(usable, key=groups.flaws)
        taken[best.tobytes()] = best
    return groups.divide(best)


def _describe_too_few_splits(seed: int, splits: int, groups: int) -> str:
    allowed = "one split, that of seed 0" if splits == 1 else f"{splits} splits, for seeds 0 to {splits - 1}"
    return (
        f"data.split_seed={seed} would repeat another seed's split. The images form {groups:,} clips, and "
        f"near that share, with every class kept in train, those give {allowed}. Use another "
        "data.val_fraction, or a data.group_by that finds smaller clips."
    )


class _Groups:
    """The frames that stay together. A draw says of each group whether it is held out."""

    def __init__(self, frames: Sequence[Frame], classes: int, fraction: float) -> None:
        self.frames, self.groups = frames, _groups(frames)
        self.target = max(1, round(fraction * len(frames)))
        largest = max(self.groups, key=len)
        self.cut_clip = None
        if len(frames) - len(largest) < self.target / 2:
            # Only the frames at the cut are then neighbours across the split.
            self.groups.remove(largest)
            cut = max(len(largest) - self.target, 1)
            self.groups += [largest[:cut], largest[cut:]]
            self.cut_clip = frames[largest[0]].clip or frames[largest[0]].name

        self.sizes = [len(group) for group in self.groups]
        self.has_class = _classes_in(self.groups, frames, classes)

    def draws(self, seed: int) -> Iterator[np.ndarray]:
        generator = random.Random(seed)  # Python promises the same random() sequence in every version
        while True:
            chosen, total = np.zeros(len(self.sizes), bool), 0
            for number in np.argsort([generator.random() for _ in self.sizes]).tolist():
                grown = total + self.sizes[number]
                if abs(grown - self.target) < abs(total - self.target) and grown < len(self.frames):
                    chosen[number], total = True, grown
            if not total:
                chosen[np.argmin(self.sizes)] = True
            yield chosen

    def kept_classes(self, chosen: np.ndarray) -> int:
        return int(self.has_class[~chosen].any(axis=0).sum())

    def flaws(self, chosen: np.ndarray) -> tuple[float, ...]:
        error = abs(np.dot(chosen, self.sizes) - self.target) / self.target
        return -self.kept_classes(chosen), error > 0.5, -self.has_class[chosen].any(axis=0).sum(), error

    def divide(self, chosen: np.ndarray) -> Division:
        held = {position for number in np.flatnonzero(chosen) for position in self.groups[number]}
        return Division(
            [frame for position, frame in enumerate(self.frames) if position not in held],
            [frame for position, frame in enumerate(self.frames) if position in held],
            self.cut_clip,
        )


def assign_folds(frames: Sequence[Frame], classes: int, folds: int, seed: int) -> list[int]:
    """Each frame's fold. Folds are of about one size, and share out each class as far as the clips allow."""
    groups = _groups(frames)
    if len(groups) < folds:
        raise OpenwaterError(
            f"data.folds={folds} needs a clip for each fold, and the {len(frames):,} images form "
            f"{len(groups):,}. Use fewer folds, or a data.group_by that finds smaller clips."
        )
    sizes, has_class = np.array([len(group) for group in groups]), _classes_in(groups, frames, classes)
    generator = random.Random(seed)

    def draw() -> np.ndarray:
        """Roughly from the largest group down, each joins the fold that is smallest so far."""
        fold_of, totals = np.zeros(len(groups), int), [0] * folds
        for number in np.argsort([-size * generator.uniform(1, 3) for size in sizes.tolist()]).tolist():
            fold_of[number] = smallest = totals.index(min(totals))
            totals[smallest] += sizes[number]
        return fold_of

    def flaws(fold_of: np.ndarray) -> tuple[float, ...]:
        folds_with_class = np.sum([has_class[fold_of == fold].any(axis=0) for fold in range(folds)], axis=0)
        error = np.abs(np.bincount(fold_of, sizes) * folds / len(frames) - 1).mean()
        always_learnt = int((folds_with_class > 1).sum())
        return -always_learnt, bool(error > UNEVEN_FOLDS), -folds_with_class.sum(), error

    best = min((draw() for _ in range(DRAWS)), key=flaws)
    fold_at = {
        position: fold for group, fold in zip(groups, best.tolist(), strict=True) for position in group
    }
    return [fold_at[position] for position in range(len(frames))]


def _classes_in(groups: Sequence[list[int]], frames: Sequence[Frame], classes: int) -> np.ndarray:
    has_class = np.zeros((len(groups), classes), bool)
    for number, group in enumerate(groups):
        for position in group:
            has_class[number, frames[position].objects] = True
    return has_class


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
