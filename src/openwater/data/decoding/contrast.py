"""From samples of any depth to 8 bits, with the contrast that the picture has.

A thermal camera puts sea and swimmer some 150 counts apart, out of 65,536, and a 12-bit camera uses a
sixteenth of a 16-bit file. So each picture is stretched linearly over the values that it really holds.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

SAMPLED = 1_000_000  # pixels from which percentiles are taken
BULK = (0.1, 99.9)  # percentiles
USUAL_NO_DATA = (0, 65_535, -9999, -10_000, -32_767, -32_768)  # borders of mosaics; dead and stuck pixels
LARGEST = 1e30  # beyond it lie only other marks for no data


@dataclass(frozen=True)
class Stretch:
    black: float
    white: float
    no_data: float | None = None

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        levels = samples.astype(np.result_type(samples, np.float32))
        if self.no_data is not None:
            levels[samples == self.no_data] = self.black
        levels = (levels.clip(self.black, self.white) - self.black) * (255 / (self.white - self.black))
        return np.nan_to_num(levels, copy=False).round().astype(np.uint8)


def choose_stretch(
    blocks: Iterable[np.ndarray], pixels: int, is_colour: bool, no_data: float | None
) -> Stretch:
    """One for all bands, so that colours are kept. `blocks` are (H, W, bands) and cover the picture."""
    step = pixels // SAMPLED // 6 * 6 + 1  # so that it passes through every band and column
    sampled, extremes, is_16_bit = [], [], False
    for block in blocks:
        is_16_bit = block.dtype == np.uint16
        if block.dtype == np.float16:
            block = block.astype(np.float32)
        is_data = np.isfinite(block)
        for mark in (*USUAL_NO_DATA, no_data):
            if mark is not None:
                is_data &= block != mark
        if block.dtype.kind == "f":
            is_data &= np.abs(block) < LARGEST
        if (values := block[is_data]).size:
            sampled.append(values[::step].copy())
            extremes += [float(values.min()), float(values.max())]
    if not sampled:
        return Stretch(0, 65_535, no_data)
    sample = np.concatenate(sampled)
    low, high = np.percentile(sample.astype(np.float64), BULK).tolist()
    spread = high - low
    # A photograph that uses the whole depth, or was widened from 8 bits, is exposed as it should be.
    if is_16_bit and (spread > 2**14 or not (np.append(sample, extremes) % 257).any()):
        return Stretch(0, 65_535, no_data)
    black, white = min(extremes), max(extremes)
    if spread:  # a swimmer of a few pixels stands out beyond the bulk, yet a hot pixel cannot flatten it
        black, white = max(black, low - spread), min(white, high + spread)
    if black == white:
        black, white = sorted((0, 2 * white))
    if is_colour and 0 < black < white / 2:  # light, whose colours would change if black were moved
        black = 0
    return Stretch(black, white, no_data)
