"""The detections of one object, as videos and photos give them, and their ranking into sightings."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from openwater.sightings.flight import Box, Detection, Neighbour, Pictures, Sighting
from openwater.sightings.positions import NoPosition, Position, PositionKind

GLIMPSE = 0.1  # seconds
LONGEST_LOOK = 0.5  # seconds for which a photo counts, and a frame at most
PERSON_WORDS = re.compile(
    r"swimmer|floater|person|people|human|pedestrian|survivor|victim|casualt|diver|surfer|bather|overboard|"
    r"(?<![a-z])(m[ae]n|wom[ae]n|child(ren)?|mob|piw)(?![a-z])",
    re.IGNORECASE,
)

Key = tuple[str, int]  # of a group: the name of its video, or "" for photos, and its number there
Located = tuple[Position | NoPosition, Detection]


@dataclass(frozen=True, kw_only=True, slots=True)
class Group:
    key: Key
    category_name: str
    frames: int
    score_seconds: float  # each detection's score, times the seconds that its frame stands for
    first: Detection
    best: Detection
    last: Detection
    located: Located
    pictures: Pictures | None
    neighbours: list[tuple[int, Box, bool]]  # the number in each one's key, and as in `Neighbour`

    @property
    def evidence(self) -> float:
        """It grows with each detection, but ever more slowly: what is faint for a minute is still faint."""
        return self.best.score * math.log2(1 + self.score_seconds / GLIMPSE)


def latest_position(newest_first: Iterable[Located]) -> Located:
    """A swimmer drifts, so the last place counts. The drone's own stands in only if there is none."""
    fallback = None
    for located in newest_first:
        if isinstance(position := located[0], Position) and position.kind is PositionKind.OBJECT:
            return located
        if fallback is None or (isinstance(position, Position) and isinstance(fallback[0], NoPosition)):
            fallback = located
    assert fallback
    return fallback


def rank(groups: list[Group], people: Collection[str]) -> tuple[Sighting, ...]:
    ranked = sorted(groups, key=lambda group: (group.category_name not in people, -group.evidence))
    numbers = {group.key: number for number, group in enumerate(ranked, 1)}
    return tuple(
        Sighting(
            number=numbers[group.key],
            category_name=group.category_name,
            is_person=group.category_name in people,
            score=group.best.score,
            evidence=round(group.evidence, 4),
            frames=group.frames,
            first=group.first,
            best=group.best,
            last=group.last,
            position=group.located[0],
            located=group.located[1],
            pictures=group.pictures,
            neighbours=tuple(
                Neighbour(number=numbers[group.key[0], other], box=box, is_detected=is_detected)
                for other, box, is_detected in group.neighbours
                if other != group.key[1]
            ),
        )
        for group in ranked
    )
