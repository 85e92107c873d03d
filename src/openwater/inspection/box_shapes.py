"""The plot of each box's width against its height, as shares of its image's."""

import io
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator

from openwater.inspection.reach import Objects

SIZE = (3.25, 2.7)  # inches: one column of a two-column paper
BINS_PER_DECADE = 20
STYLE = {"font.size": 9, "pdf.fonttype": 42}  # publishers refuse Type 3


class Plot(NamedTuple):
    pdf: bytes
    png: bytes


def count_shapes(objects: Objects) -> tuple[np.ndarray, np.ndarray]:
    """Objects by width (rows) and height (columns), and the bins' edges in percent of the image's side."""
    percent = np.clip(100 * (objects.boxes[:, 2:] - objects.boxes[:, :2]) / objects.frame_sizes, 1e-3, 100)
    lowest = min(int(np.floor(np.log10(percent.min()))), 0)
    edges = np.logspace(lowest, 2, (2 - lowest) * BINS_PER_DECADE + 1)
    return np.histogram2d(percent[:, 0], percent[:, 1], edges)[0], edges


def plot_shapes(objects: Objects) -> Plot:
    """The axes are logarithmic, or tiny objects would all lie in one corner."""
    counts, edges = count_shapes(objects)
    pdf, png = io.BytesIO(), io.BytesIO()
    with matplotlib.style.context(["default", STYLE]):
        figure = Figure(SIZE)
        axes, bar = figure.add_axes((0.175, 0.17, 0.63, 0.76)), figure.add_axes((0.85, 0.17, 0.03, 0.68))
        most = max(counts.max(), 10)
        mesh = axes.pcolormesh(
            edges, edges, counts.T, norm=LogNorm(1, most), cmap="viridis_r", rasterized=True
        )
        axes.set(
            xscale="log", yscale="log", xlabel="Box width (% of image)", ylabel="Box height (% of image)"
        )
        axes.grid(alpha=0.3)
        figure.colorbar(mesh, bar)
        bar.set_title("Objects", size=9, x=1.4)
        for axis in (axes.xaxis, axes.yaxis, bar.yaxis):
            axis.set_major_locator(FixedLocator([10.0**power for power in range(-3, 6)]))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_locator(NullLocator())
        figure.savefig(pdf, format="pdf", dpi=600, metadata={"CreationDate": None})
        figure.savefig(png, format="png", dpi=260)
    return Plot(pdf.getvalue(), png.getvalue())
