"""Anchor points: the centres of every cell of every level, numbered level by level and row by row."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from openwater.boxes import Targets


class Grid(NamedTuple):
    stride: int
    rows: int
    columns: int

    def centres(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """The x of each column and the y of each row, in pixels."""
        x, y = (
            (torch.arange(count, device=device) + 0.5) * self.stride for count in (self.columns, self.rows)
        )
        return x, y


def anchor_points(grids: Sequence[Grid], device: torch.device) -> tuple[Tensor, Tensor]:
    """Points (A, 2) in pixels, and their strides (A, 1)."""
    points = [
        torch.stack(torch.meshgrid(*grid.centres(device), indexing="xy"), -1).view(-1, 2) for grid in grids
    ]
    strides = [torch.full((grid.rows * grid.columns, 1), float(grid.stride), device=device) for grid in grids]
    return torch.cat(points), torch.cat(strides)


def ignored_points(targets: Targets, grids: Sequence[Grid]) -> Tensor:
    """Which anchors (B, A) lie in an ignore region."""
    regions = targets.boxes * (targets.labels < 0)[..., None]
    left, top, right, bottom = regions[..., None].unbind(2)
    masks = []
    for grid in grids:
        x, y = grid.centres(regions.device)
        in_columns, in_rows = (left < x) & (x < right), (top < y) & (y < bottom)
        masks.append((in_rows.float().mT @ in_columns.float()).flatten(1) > 0)
    return torch.cat(masks, 1)


def cells_around(points: Tensor, grids: Sequence[Grid], side: int) -> list[Tensor]:
    """For each grid, the anchors (…, n) in the `side` columns and `side` rows nearest each point (…, 2)."""
    found, offset = [], 0
    for grid in grids:
        spans = []
        for position, length in zip(points.unbind(-1), (grid.columns, grid.rows), strict=True):
            count = min(side, length)
            first = (position / grid.stride - (count - 1) / 2).floor().long().clamp(0, length - count)
            spans.append(first[..., None] + torch.arange(count, device=points.device))
        columns, rows = spans
        found.append((offset + rows[..., None] * grid.columns + columns[..., None, :]).flatten(-2))
        offset += grid.rows * grid.columns
    return found


def inside_pairs(boxes: Tensor, grids: Sequence[Grid], capacity: int) -> tuple[Tensor, Tensor, Tensor]:
    """Every (box, anchor strictly inside it), without testing each box against each anchor.

    A box (N, 4) holds a rectangle of each grid, so its anchors can be counted and then listed.
    Returns the number of anchors in each box (N,), then the box and the anchor of each pair (capacity,),
    ordered by box. Places beyond the last pair hold box N and anchor 0.
    """
    rectangles, offset = [], 0
    for grid in grids:
        cells = boxes / grid.stride - 0.5
        x0, y0 = (cells[:, :2].floor().long() + 1).clamp(min=0).unbind(1)
        x1, y1 = cells[:, 2:].ceil().long().unbind(1)
        width = (x1.clamp(max=grid.columns) - x0).clamp(min=0)
        height = (y1.clamp(max=grid.rows) - y0).clamp(min=0)
        corner = offset + y0 * grid.columns + x0
        rectangles.append(
            torch.stack([width * height, width, corner, torch.full_like(width, grid.columns)], 1)
        )
        offset += grid.rows * grid.columns
    counts, widths, corners, pitches = torch.stack(rectangles, 1).flatten(0, 1).unbind(1)  # (N · levels,)

    ends = counts.cumsum(0)
    place = torch.arange(capacity, device=boxes.device)
    found = torch.searchsorted(ends, place, right=True)
    rectangle = found.clamp(max=len(ends) - 1)
    within, width = place - (ends - counts)[rectangle], widths[rectangle].clamp(min=1)
    anchors = corners[rectangle] + within // width * pitches[rectangle] + within % width
    return counts.view(len(boxes), -1).sum(1), found // len(grids), anchors * (found < len(ends))
