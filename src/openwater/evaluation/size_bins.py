"""The ranges of object size in which AP is measured. A size is the root of an area, in original pixels."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

from openwater.errors import OpenwaterError, suggest

SizeBins = str | Sequence[float]  # a benchmark's name, or the edges between the bins

NAMED_EDGES = {"aitod": (8, 16, 32), "tinyperson": (8, 12, 20, 32), "coco": (32, 96)}
DEFAULT_EDGES = NAMED_EDGES["aitod"]
MOST_EDGES = 16


def size_edges(bins: SizeBins) -> tuple[float, ...]:
    """Those between the bins. The first bin always starts at 0, and the last has no end."""
    if isinstance(bins, str):
        if (name := re.sub(r"[-_ ]", "", bins.lower())) not in NAMED_EDGES:
            raise OpenwaterError(
                f"There are no size_bins called {bins}. {suggest(name, NAMED_EDGES)} "
                "Or give the edges in pixels, as in size_bins=[8,16,32]."
            )
        return NAMED_EDGES[name]
    edges = tuple(edge for edge in bins if edge not in (0, math.inf))
    if not 0 < len(edges) <= MOST_EDGES or not all(low < high for low, high in pairwise([0, *edges])):
        raise OpenwaterError(
            f"size_bins lists 1 to {MOST_EDGES} rising edges in pixels, such as [8,16,32], not {list(bins)}."
        )
    return edges


def area_ranges(edges: Sequence[float]) -> dict[str, tuple[float, float]]:
    """By a name such as "8-16". As in pycocotools, both ends belong to a range."""
    bins = pairwise([0, *edges, math.inf]) if edges else ()
    return {f"{low:.12g}-{high:.12g}": (low**2, high**2) for low, high in bins}
