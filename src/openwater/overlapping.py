"""Which boxes of two sets overlap, without comparing every box with every other."""

import torch
from torch import Tensor

from openwater.boxes import centres, iou

PAIRS_AT_ONCE = 2**17


def overlapping_pairs(first: Tensor, second: Tensor, least: float) -> tuple[Tensor, Tensor, Tensor]:
    """The index in `first`, the index in `second` and the IoU of each pair whose IoU is above `least`."""
    found = []
    pending = [
        (torch.arange(len(first), device=first.device), torch.arange(len(second), device=first.device))
    ]
    while pending:
        rows, columns = pending.pop()
        own, others = first[rows], second[columns]
        if len(rows) * len(columns) <= PAIRS_AT_ONCE or len(rows) == 1:
            overlaps = iou(own[:, None], others)
            row, column = (overlaps > least).nonzero(as_tuple=True)
            found.append((rows[row], columns[column], overlaps[row, column]))
            continue
        # Halve the boxes along their longer extent. Each half meets only what touches its bounds.
        middles = centres(own)
        axis = int((middles.amax(0) - middles.amin(0)).argmax())
        for half in rows[middles[:, axis].argsort()].chunk(2):
            start, end = first[half, :2].amin(0), first[half, 2:].amax(0)
            is_near = ((others[:, 2:] > start) & (others[:, :2] < end)).all(1)
            pending.append((half, columns[is_near]))
    rows, columns, overlaps = (torch.cat(values) for values in zip(*found, strict=True))
    return rows, columns, overlaps
