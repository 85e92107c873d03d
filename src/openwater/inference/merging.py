"""One frame's detections from those of its views: tiles are stitched, and then passes are averaged."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from openwater.boxes import Detections, area
from openwater.data.letterbox import Placement
from openwater.overlapping import overlapping_pairs

SAME_OBJECT = 0.5  # IoU, within what both views show
EDGE = 3  # input pixels: a box that ends this near a seam may go on beyond it
SECOND_LOOK_WEIGHT = 2  # against the first look's 1, since it has the finer pixels
OUTWARD = torch.tensor([-1.0, -1.0, 1.0, 1.0])  # times a box, this makes "reaches further" mean "is larger"


class Seen(NamedTuple):
    found: Detections  # in the frame's pixels
    placement: Placement


def merge_views(views: Sequence[Seen], limit: int | None = None) -> Detections:
    if len(views) == 1:
        return views[0].found
    by_pass = defaultdict(list)
    for view in views:
        by_pass[view.placement.pass_number].append(view)
    passes = [_stitched(own) if len(own) > 1 else own[0].found for _, own in sorted(by_pass.items())]
    found = _averaged(passes) if len(passes) > 1 else passes[0]
    best = found.scores.argsort(descending=True, stable=True)[:limit]
    return Detections(*(values[best] for values in found))


def _stitched(views: Sequence[Seen]) -> Detections:
    """An object takes its best score. Its box is from the views that saw all of it, or spans its pieces."""
    regions = torch.tensor([view.placement.region for view in views], dtype=torch.float32)
    pixel = (regions[:, 2] - regions[:, 0]) / torch.tensor([view.placement.size[0] for view in views])
    reach = regions * OUTWARD
    # How far a box can reach in each view without being cut. The frame's own edges cut nothing.
    safe = torch.where(reach < reach.amax(0), reach - EDGE * pixel[:, None], torch.inf)
    is_tile, neighbours = safe.isfinite().any(1), _neighbours(regions)

    parts, cuts = [], []
    for (found, _), own, near in zip(views, safe, neighbours, strict=True):
        tiles = safe[near][is_tile[near]]
        is_cut = (found.boxes * OUTWARD > own).any(1)
        # A sliver that another tile holds with room to spare is better judged there.
        is_sliver = is_cut & (found.boxes[:, None] * OUTWARD <= tiles).all(2).any(1)
        kept = ~is_sliver & (area(found.boxes) > 0)
        parts.append(Detections(*(values[kept] for values in found)))
        cuts.append(is_cut[kept])

    found, groups, leaders = _grouped(parts, regions, neighbours)
    best = found.scores[leaders]
    weights = found.scores * (~torch.cat(cuts) & (found.scores >= best[groups] / 2))
    means, total = _weighted_mean(found.boxes, weights, groups, len(leaders))
    spans = (found.boxes[leaders] * OUTWARD).scatter_reduce(
        0, groups[:, None].expand(-1, 4), found.boxes * OUTWARD, "amax"
    )
    return Detections(torch.where(total[:, None] > 0, means, spans * OUTWARD), best, found.labels[leaders])


def _averaged(passes: Sequence[Detections]) -> Detections:
    """A pass that missed an object counts as a score of 0."""
    summed, _ = _summed(passes)
    return summed._replace(scores=summed.scores / len(passes))


def average_two_looks(first: Detections, second: Detections, was_seen_again: Tensor) -> Detections:
    """A weighted mean of two passes, but what only the first could see keeps its score. Best first."""
    summed, groups = _summed([first, second._replace(scores=SECOND_LOOK_WEIGHT * second.scores)])
    had_two_looks = torch.cat([was_seen_again, torch.ones_like(second.labels, dtype=torch.bool)])
    looks = torch.ones_like(summed.scores).index_fill(0, groups[had_two_looks], 1 + SECOND_LOOK_WEIGHT)
    averaged = summed._replace(scores=summed.scores / looks)
    order = averaged.scores.argsort(descending=True, stable=True)
    return Detections(*(values[order] for values in averaged))


def _summed(passes: Sequence[Detections]) -> tuple[Detections, Tensor]:
    """Each object's mean box and total score, and the object that each detection belongs to."""
    everywhere, each_other = (OUTWARD * 1e9).expand(len(passes), 4), [list(range(len(passes)))] * len(passes)
    found, groups, leaders = _grouped(passes, everywhere, each_other)
    means, total = _weighted_mean(found.boxes, found.scores, groups, len(leaders))
    return Detections(means, total, found.labels[leaders]), groups


def _weighted_mean(boxes: Tensor, weights: Tensor, groups: Tensor, count: int) -> tuple[Tensor, Tensor]:
    total = torch.zeros(count).index_add(0, groups, weights)
    return torch.zeros(count, 4).index_add(0, groups, boxes * (weights / total[groups])[:, None]), total


def _neighbours(regions: Tensor) -> list[list[int]]:
    """For each view, those that show some of the same water, itself among them."""
    neighbours: list[list[int]] = [[] for _ in range(len(regions))]
    views, others, _ = overlapping_pairs(regions, regions, 0)
    for view, other in zip(views.tolist(), others.tolist(), strict=True):
        neighbours[view].append(other)
    return neighbours


def _grouped(
    parts: Sequence[Detections], regions: Tensor, neighbours: Sequence[list[int]]
) -> tuple[Detections, Tensor, Tensor]:
    """All detections, the object that each belongs to, and each object's best.

    An object has at most one detection from each view, whose head has already told neighbours apart.
    """
    found = Detections(*(torch.cat(values) for values in zip(*parts, strict=True)))
    views = [view for view, part in enumerate(parts) for _ in range(len(part.scores))]
    matches, scores = _matches(parts, regions, neighbours), found.scores.tolist()
    groups, leaders = [-1] * len(views), list[int]()
    for leader in found.scores.argsort(descending=True, stable=True).tolist():
        if groups[leader] < 0:
            members, used = [leader], {views[leader]}
            groups[leader] = len(leaders)
            for member in members:  # grows as it goes, since an object may cross several seams
                for other, _ in sorted(matches[member], key=lambda pair: -pair[1] * scores[pair[0]]):
                    if groups[other] < 0 and views[other] not in used:
                        groups[other] = len(leaders)
                        members.append(other)
                        used.add(views[other])
            leaders.append(leader)
    return found, torch.tensor(groups, dtype=torch.long), torch.tensor(leaders, dtype=torch.long)


def _matches(
    parts: Sequence[Detections], regions: Tensor, neighbours: Sequence[list[int]]
) -> dict[int, list[tuple[int, float]]]:
    """For each detection, those of other views that may be the same object, with their overlap."""
    matches = defaultdict(list)
    starts = list(accumulate((len(part.scores) for part in parts), initial=0))
    for one, other in (
        (view, other) for view, near in enumerate(neighbours) for other in near if view < other
    ):
        shared = (regions[[one, other]] * OUTWARD).amin(0) * OUTWARD
        (first, first_boxes), (second, second_boxes) = (_within(parts[view], shared) for view in (one, other))
        rows, columns, overlaps = overlapping_pairs(first_boxes, second_boxes, SAME_OBJECT)
        first, second = first[rows], second[columns]
        same = parts[one].labels[first] == parts[other].labels[second]
        pairs = first[same] + starts[one], second[same] + starts[other], overlaps[same]
        for a, b, overlap in zip(*(values.tolist() for values in pairs), strict=True):
            matches[a].append((b, overlap))
            matches[b].append((a, overlap))
    return matches


def _within(found: Detections, region: Tensor) -> tuple[Tensor, Tensor]:
    """Which detections reach into a region, and their boxes cut to it."""
    clipped = found.boxes.clamp(region[:2].repeat(2), region[2:].repeat(2))
    indices = (area(clipped) > 0).nonzero()[:, 0]
    return indices, clipped[indices]
