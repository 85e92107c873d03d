"""One look for every figure, and a figure's two forms: a PDF, and a picture inside the page."""

import base64
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

WIDTH = 11.0  # inches, of a figure that fills the page
INK, MUTED, FAINT = "#1c2733", "#66727f", "#e4e8ec"
STYLE = {
    "text.parse_math": False,  # names are text, even with a $ in them
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "figure.dpi": 150,
    "figure.constrained_layout.hspace": 0.05,
    "figure.constrained_layout.wspace": 0.04,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 5.5,
    "grid.color": FAINT,
    **dict.fromkeys(("text.color", "axes.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), MUTED),
}


class Drawing(NamedTuple):
    name: str
    title: str
    caption: str
    figure: Figure
    is_photograph: bool = False


class Rendered(NamedTuple):
    pdf: bytes
    picture: str  # a data URL


@contextmanager
def report_style() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # Such a character is drawn as a box; the tables show the name as it is.
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


def make_panels(count: int, per_line: int, height: float, extra: float = 0.5) -> tuple[Figure, list[Axes]]:
    """A grid of axes, each `height` inches tall, with `extra` inches for a legend."""
    lines, columns = math.ceil(count / per_line), min(count, per_line)
    width = WIDTH * max(columns / per_line, 0.6)
    figure = Figure((width, lines * height + extra), layout="constrained")
    grid = figure.add_gridspec(lines, columns)
    return figure, [figure.add_subplot(grid[index]) for index in range(count)]


def shorten(name: str, length: int = 34) -> str:
    """Cut in the middle, because rows tend to differ at their ends."""
    name = " ".join(name.split())
    return name if len(name) <= length else f"{name[: length // 2 - 1]}…{name[-(length // 2) :]}"


def short_names(names: Sequence[str], length: int = 34) -> list[str]:
    return [shorten(name, length) for name in names]


def render(drawing: Drawing) -> Rendered:
    figure, pdf, picture = drawing.figure, io.BytesIO(), io.BytesIO()
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    if drawing.is_photograph:
        image.save(picture, kind := "jpeg", quality=78, subsampling=0, optimize=True)
    else:
        image.quantize(method=Image.Quantize.MAXCOVERAGE).save(picture, kind := "png")
    figure.set_layout_engine(None)  # laying out is half the cost of drawing, and is done
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Rendered(
        pdf.getvalue(), f"data:image/{kind};base64,{base64.b64encode(picture.getvalue()).decode()}"
    )
