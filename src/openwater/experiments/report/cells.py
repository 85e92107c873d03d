"""The cells that the report's tables are made of."""

from collections.abc import Iterable
from dataclasses import replace

from openwater.experiments.report.comparisons import Entry
from openwater.experiments.report.measures import Measure
from openwater.experiments.report.notation import Notation
from openwater.experiments.report.significance import Difference, Spread
from openwater.experiments.report.table_formats import METHOD, TICK, Cell, Column

ROW = Column(METHOD, kind="text")
WITH_SPREAD = ("", "sd")
DIFFERENCE_FIELDS = ("", "low", "high", "verdict")


def label_cell(entry: Entry) -> Cell:
    if entry.runs:
        return replace(Cell.plain(entry.label), latex=entry.row.latex)
    if entry.row.not_built:
        state = "not built"
    elif entry.unscored:
        state = "not scored"
    else:
        state = "no finished run"
    latex = entry.row.latex and f"{entry.row.latex} ({state})"
    return replace(Cell.plain(f"{entry.label} ({state})", "quiet"), latex=latex)


def switch_cell(is_on: bool) -> Cell:
    return Cell(TICK, (1,)) if is_on else Cell("", (0,))


def score_cell(score: Spread | None, notation: Notation, style: str = "") -> Cell:
    if score is None:
        return Cell()
    detail = "" if score.deviation is None else f"± {notation.text(score.deviation)}"
    return Cell(notation.text(score.mean), (score.mean, score.deviation), detail, style, notation.percent)


def best_in_bold(scores: Iterable[Spread | None], notation: Notation) -> list[Cell]:
    column = list(scores)
    means = {score.mean for score in column if score}
    best = max(means) if len(means) > 1 else None
    return [score_cell(score, notation, "best" if score and score.mean == best else "") for score in column]


def cost_cell(entry: Entry, measure: Measure) -> Cell:
    figure = entry.spread(measure)
    return Cell(f"{figure.mean:.{measure.decimals}f}", (figure.mean,)) if figure else Cell()


def difference_cell(difference: Difference | None, notation: Notation) -> Cell:
    if difference is None:
        return Cell()
    value, interval = difference.value, difference.interval
    if interval is None:
        data = (value, None, None, "seed noise unknown")
        return Cell(notation.signed(value), data, is_percent=notation.percent)
    return interval_cell(value, *interval, difference.verdict, notation)


def interval_cell(value: float, low: float, high: float, verdict: str, notation: Notation) -> Cell:
    """`verdict` is better, worse or within noise."""
    is_noise = verdict == "within noise"
    return Cell(
        f"≈ {notation.signed(value)}" if is_noise else notation.signed(value),
        (value, low, high, verdict),
        f"[{notation.signed(low)}, {notation.signed(high)}]",
        "quiet" if is_noise else verdict,
        notation.percent,
    )


def by_rows(columns: Iterable[list[Cell]]) -> list[list[Cell]]:
    return [list(row) for row in zip(*columns, strict=True)]
