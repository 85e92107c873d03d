"""The table and the chart of AP in the report's size bins."""

from collections.abc import Sequence
from dataclasses import replace

from openwater.evaluation.size_bins import DEFAULT_EDGES, SizeBins, area_ranges, size_edges
from openwater.experiments.report.breakdowns import Band, Breakdown
from openwater.experiments.report.chart_style import Drawing
from openwater.experiments.report.charts import Charts
from openwater.experiments.report.comparison_tables import breakdown_sheet, seed_notes
from openwater.experiments.report.comparisons import Comparison
from openwater.experiments.report.folds import one_of_each_fold
from openwater.experiments.report.measures import describe_bin, of_size
from openwater.experiments.report.table_formats import Sheet
from openwater.experiments.runs.stored import Run

TITLE = "AP by object size"


def report_edges(given: SizeBins | None, runs: Sequence[Run]) -> tuple[float, ...]:
    """Those given, or else those that the runs were scored with, if they agree."""
    if given is not None:
        return size_edges(given)
    stored = {tuple(edges) for run in runs if (edges := run.get("metrics", "size_bins"))}
    return stored.pop() if len(stored) == 1 else DEFAULT_EDGES


def size_items(comparison: Comparison, charts: Charts) -> list[Drawing | Sheet]:
    parts = [_breakdown(comparison, key, charts.analyses.edges) for key in ("AP", "AP50")]
    drawing = charts.breakdown(parts) if parts[0].bands else None
    if not drawing:
        return []
    for axes, part in zip(drawing.figure.axes, parts, strict=True):
        axes.set_label(part.measure)
    notes = [
        *seed_notes(comparison),
        "COCO's AP, over the classes that a bin holds. A size is the square root of the label's area in the "
        "original image. An object of exactly an edge's size counts on both sides of it, as in pycocotools.",
    ]
    sheet = replace(breakdown_sheet(comparison, parts), name="sizes", title=TITLE, notes=notes)
    return [drawing._replace(name="sizes", title=TITLE), sheet]


def _breakdown(comparison: Comparison, key: str, edges: Sequence[float]) -> Breakdown:
    bands = []
    for name in area_ranges(edges):
        figures = {entry: entry.spread(of_size(name, key)) for entry in comparison.scored}
        if scored := next((entry for entry, figure in figures.items() if figure), None):
            counts = (run.get("metrics", "by_size", name, "objects") for run in one_of_each_fold(scored.runs))
            bands.append(Band(describe_bin(name), sum(filter(None, counts)), figures))
    return Breakdown("Size (px)", key, bands)
