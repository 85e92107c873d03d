"""One look for every figure, and its forms: a picture in the page, a PDF, and a PDF of each panel."""

import base64
import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from PIL import Image

from openwater.experiments.report.notation import Notation

WIDTH = 11.0  # inches, of a figure that fills the page
COLUMN = 3.25  # inches, of a column in a two-column paper
MARGIN = 0.04  # inches, around a panel of its own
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
    "legend.handlelength": 3.2,  # enough to show a pattern of dashes
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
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
    panels: list[tuple[str, bytes]]  # the name and the PDF of each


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


def score_axis(axis: Axis, notation: Notation, label: str) -> None:
    """For an axis on which fractions are plotted."""
    axis.set_label_text(notation.titled(label))
    if notation.percent:
        axis.set_major_formatter(
            FuncFormatter(lambda tick, _: f"{round(100 * tick, 8):zg}".replace("-", "−"))
        )


def shorten(name: str, length: int = 34) -> str:
    """Cut in the middle, because rows tend to differ at their ends."""
    name = " ".join(name.split())
    return name if len(name) <= length else f"{name[: length // 2 - 1]}…{name[-(length // 2) :]}"


def short_names(names: Sequence[str], length: int = 34) -> list[str]:
    return [shorten(name, length) for name in names]


def wrap(name: str, width: int) -> str:
    """A long name in two lines, broken between its words."""
    lines = textwrap.wrap(name.replace("_", " "), width, break_long_words=False)
    if len(name) <= width or len(lines) < 2:
        return shorten(name, width + 2)
    return "\n".join(short_names([lines[0], " ".join(lines[1:])], width + 2))


def render(drawing: Drawing) -> Rendered:
    """This uses the figure up."""
    figure, picture = drawing.figure, io.BytesIO()
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    if drawing.is_photograph:
        image.save(picture, kind := "jpeg", quality=78, subsampling=0, optimize=True)
    else:
        image.quantize(method=Image.Quantize.MAXCOVERAGE).save(picture, kind := "png")
    figure.set_layout_engine(None)  # laying out is half the cost of drawing, and is done
    pdf, url = _to_pdf(figure), f"data:image/{kind};base64,{base64.b64encode(picture.getvalue()).decode()}"
    return Rendered(pdf, url, [] if drawing.is_photograph else list(_panel_pdfs(figure)))


def _to_pdf(figure: Figure) -> bytes:
    pdf = io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return pdf.getvalue()


def _panel_pdfs(figure: Figure) -> Iterator[tuple[str, bytes]]:
    """Each axes alone, one column wide and above the legend. The type keeps its size."""
    heights = [axes.get_position().height * figure.get_figheight() for axes in figure.axes]
    figure.set_figwidth(COLUMN)
    legend_height = _narrow_legend(figure)
    for axes, height in zip(figure.axes, heights, strict=True):
        for other in figure.axes:
            other.set_visible(other is axes)
        axes.tick_params(labelleft=True, labelbottom=True)
        _fill_column(figure, axes, height, legend_height)
        yield str(axes.get_label() or axes.get_title("left") or axes.get_ylabel()), _to_pdf(figure)


def _narrow_legend(figure: Figure) -> float:
    """Sets it in as many columns as fit, and returns the inches that it needs under the plot."""
    if not figure.legends:
        return 0
    wide = figure.legends.pop()
    handles = [handle for handle in wide.legend_handles if handle]
    labels = short_names([text.get_text() for text in wide.get_texts()], 38)
    for columns in (3, 2, 1):
        figure.legends.clear()
        legend = figure.legend(
            handles, labels, loc="lower center", ncols=columns, borderaxespad=0, borderpad=0.2
        )
        width, height = np.divide(legend.get_window_extent().size, figure.dpi)
        if width <= COLUMN:
            break
    return float(height) + 2 * MARGIN


def _fill_column(figure: Figure, axes: Axes, height: float, below: float) -> None:
    """Makes the figure as tall as a plot of `height` inches, its labels, and `below` inches under them."""
    inner, outer = axes.get_window_extent(), axes.get_tightbbox(for_layout_only=True)
    assert outer
    left, bottom = np.subtract(inner.min, outer.min) / figure.dpi + MARGIN
    right, top = np.subtract(outer.max, inner.max) / figure.dpi + MARGIN
    right = max(right, 0.15)  # a narrower plot has other ticks, and the last may stand at its edge
    total = below + bottom + height + top
    figure.set_figheight(total)
    width = COLUMN - left - right
    axes.set_position((left / COLUMN, (below + bottom) / total, width / COLUMN, height / total))
