"""Finding near-duplicate frames.

All open water has much the same colour, so frames are compared by the correlation of their thumbnails'
detail: the waves, wakes and objects that neighbouring frames of a video share.
"""

import hashlib
import io
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from openwater.data.images import read_preview
from openwater.errors import OpenwaterError
from openwater.files import cache_folder, write_file

SIDE = 32
SAME_SCENE = 0.45  # correlation; frames of different SeaDronesSee videos reach about 0.2
BLOCK = 2048  # frames compared all with all
EXTRA_ORDERS = 4

log = logging.getLogger(__name__)


def near_duplicates(paths: Sequence[Path]) -> Iterator[tuple[int, int]]:
    """Pairs of positions, enough to join each set of near-duplicates."""
    vectors = _thumbnails(paths).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
    orders = [np.arange(len(paths))]
    if len(paths) > BLOCK:
        # Comparing blocks keeps the work linear. Sorting by the signs of random projections brings
        # alike frames into one block, wherever their names put them.
        planes = np.random.default_rng(0).standard_normal((EXTRA_ORDERS, 16, SIDE**2), np.float32)
        orders += [np.lexsort(projection @ vectors.T > 0) for projection in planes]
    for order in orders:
        for start in range(0, max(len(order) - 1, 1), BLOCK - 1):
            block = order[start : start + BLOCK]
            alike = np.tril(vectors[block] @ vectors[block].T > SAME_SCENE, -1)
            for row in np.flatnonzero(alike.any(axis=1)):
                earlier = np.flatnonzero(alike[row])
                for column in {earlier[0], *earlier[-4:]}:
                    yield int(block[row]), int(block[column])


def _thumbnails(paths: Sequence[Path]) -> np.ndarray:
    """Kept in the cache, because making them decodes every image."""
    stats = [(str(path), stat.st_size, stat.st_mtime_ns) for path in paths for stat in [path.stat()]]
    file = (
        cache_folder("thumbnails") / f"{hashlib.sha256(ascii([SIDE, stats]).encode()).hexdigest()[:16]}.npy"
    )
    with suppress(OSError, ValueError, EOFError):
        return np.load(file)
    if len(paths) > BLOCK:
        log.info("Comparing %s frames to find their clips. data.group_by=name skips this.", f"{len(paths):,}")
    with ThreadPoolExecutor(8) as pool:
        thumbnails = np.array(list(pool.map(_thumbnail, paths)), np.float16).reshape(-1, SIDE**2)
    np.save(buffer := io.BytesIO(), thumbnails)
    with suppress(OpenwaterError):  # without a cache this is only slower
        write_file(file, buffer.getbuffer())
    return thumbnails


def _thumbnail(path: Path) -> np.ndarray:
    """Zeros, which resemble nothing, for a file that cannot be read: the image checks report those."""
    try:
        grey = read_preview(path)
    except OpenwaterError:
        return np.zeros((SIDE, SIDE), np.float32)
    small = cv2.resize(grey.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    detail = small - cv2.GaussianBlur(small, (0, 0), 2)
    # A horizon or a letterbox's edge runs right across many frames that have nothing else in common.
    detail -= detail.mean(axis=0, keepdims=True)
    detail -= detail.mean(axis=1, keepdims=True)
    # Nor may one bright boat decide the whole comparison.
    strongest = max(float(np.percentile(np.abs(detail), 70)), 0.1)
    return detail.clip(-strongest, strongest)
