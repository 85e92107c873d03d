"""A second box on the same object, which NMS lets through when one box is much smaller than the other."""

from collections import defaultdict
from collections.abc import Sequence

LEAST_SHARED = 0.75  # of the smaller box
LEAST_RATIO = 1 / 3  # of the areas. A far smaller box is something else, such as a boat in front of a ship


def without_repeats(boxes: Sequence[Sequence[float]], labels: Sequence[float]) -> list[int]:
    """The indices of one picture's boxes, which come best first, that do not repeat a better one.

    A box must repeat all that are already joined, so one box around two people does not make them one.
    """
    better: dict[int, set[int]] = defaultdict(set)
    order = sorted(range(len(boxes)), key=lambda index: boxes[index][0])
    for place, one in enumerate(order):
        for other in map(order.__getitem__, range(place + 1, len(order))):
            if boxes[other][0] >= boxes[one][2]:
                break
            if labels[one] == labels[other] and _are_nested(boxes[one], boxes[other]):
                better[max(one, other)].add(min(one, other))
    joined = {index: {index} for index in range(len(boxes))}
    for index, repeated in sorted(better.items()):
        if hosts := [one for one in sorted(repeated) if one in joined and joined[one] <= repeated]:
            joined[hosts[0]] |= joined.pop(index)
    return list(joined)


def _are_nested(a: Sequence[float], b: Sequence[float]) -> bool:
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if height <= 0:
        return False
    smaller, larger = sorted((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return width * height >= LEAST_SHARED * smaller and smaller >= LEAST_RATIO * larger
