"""Which detections in overlapping photos show one object, by their positions. In doubt they stay apart."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, pdist

from openwater.sightings.positions import EQUATORIAL_RADIUS, NoPosition, Position, PositionKind
from openwater.sightings.telemetry.readings import clock_seconds

LONGEST_INTERVAL = 60.0  # seconds, after which another swimmer may have drifted to the same place
LARGEST_RADIUS, LARGEST_SHIFT = 30.0, 10.0  # metres


@dataclass(frozen=True)
class PhotoDetection:
    photo: str
    label: str
    position: Position | NoPosition


@dataclass(frozen=True)
class _View:
    """The placed detections of one class in one photo."""

    seconds: float
    indices: list[int]
    points: np.ndarray  # (N, 3), in metres from the Earth's centre
    radii: np.ndarray


def group_photos(detections: Sequence[PhotoDetection]) -> list[list[int]]:
    """Each index is in one group. A group runs in order of time, and has at most one detection of a photo."""
    groups = {index: [index] for index in range(len(detections))}  # each detection's
    for views in _views(detections).values():
        for number, view in enumerate(views):
            alone = set(view.indices)
            for earlier in map(views.__getitem__, range(number - 1, -1, -1)):
                if not alone or view.seconds - earlier.seconds > LONGEST_INTERVAL:
                    break
                for old, new in _same_objects(earlier, view):
                    # Only a group's newest detection says where it is now.
                    if new in alone and groups[old][-1] == old:
                        alone.remove(new)
                        groups[old].append(new)
                        groups[new] = groups[old]
    return [group for index, group in groups.items() if group[0] == index]


def _views(detections: Sequence[PhotoDetection]) -> dict[str, list[_View]]:
    """Each class's, in order of time."""
    placed: dict[tuple[float, str, str], dict[int, Position]] = defaultdict(dict)
    for index, one in enumerate(detections):
        position = one.position
        if isinstance(position, Position) and position.kind is PositionKind.OBJECT and position.time:
            placed[clock_seconds(position.time), one.photo, one.label][index] = position
    views = defaultdict(list)
    for (seconds, _, label), positions in sorted(placed.items()):
        latitude, longitude = np.radians([(one.latitude, one.longitude) for one in positions.values()]).T
        across = np.cos(latitude)
        points = np.column_stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)])
        radii = np.array([one.radius for one in positions.values()])
        views[label].append(_View(seconds, list(positions), EQUATORIAL_RADIUS * points, radii))
    return views


def _same_objects(earlier: _View, later: _View) -> Iterator[tuple[int, int]]:
    """Objects that could be mistaken for each other are paired only if both photos show the same pattern.

    A photo's errors move all of its objects alike, so a pattern is known far better than its position.
    """
    distances = cdist(earlier.points, later.points)
    if distances.min() > 2 * LARGEST_SHIFT:
        return
    is_small = (earlier.radii <= LARGEST_RADIUS)[:, None] & (later.radii <= LARGEST_RADIUS)
    reach = np.minimum(np.hypot(earlier.radii[:, None], later.radii), LARGEST_RADIUS)
    count = len(earlier.indices)
    links = np.zeros((count + len(later.indices),) * 2, bool)
    links[:count, count:] = distances <= reach
    _, clusters = connected_components(links, directed=False)
    for cluster in np.intersect1d(clusters[:count], clusters[count:]):
        old, new = np.flatnonzero(clusters[:count] == cluster), np.flatnonzero(clusters[count:] == cluster)
        if len(old) != len(new) or not is_small[np.ix_(old, new)].all():
            continue
        shift = later.points[new].mean(axis=0) - earlier.points[old].mean(axis=0)
        misses = cdist(earlier.points[old] + shift, later.points[new])
        spacing = pdist(earlier.points[old]).min(initial=np.inf)
        if np.linalg.norm(shift) <= LARGEST_SHIFT and misses.min(axis=1).max() < spacing / 3:
            for first, second in zip(old, new[misses.argmin(axis=1)], strict=True):
                yield earlier.indices[first], later.indices[second]
