"""The table that sets our figures beside a paper's, and says whether they may be compared."""

from collections.abc import Sequence
from typing import Any

from openwater.experiments.report.cells import ROW, WITH_SPREAD, cost_cell, label_cell, score_cell
from openwater.experiments.report.comparability import find_departures
from openwater.experiments.report.comparison_tables import seed_notes
from openwater.experiments.report.comparisons import Comparison, Entry
from openwater.experiments.report.measures import ACCURACY, COST, Measure, chosen_measures, of_class
from openwater.experiments.report.notation import Notation
from openwater.experiments.report.protocols import has_own_recipe
from openwater.experiments.report.table_formats import Cell, Column, Sheet


def published_sheet(comparison: Comparison, chosen: Sequence[str] | None = None) -> Sheet | None:
    entries = [entry for entry in comparison.entries if entry.row.published]
    if not entries:
        return None
    printed = {entry: _printed(entry.row.published, comparison.notation) for entry in entries}
    known = [*ACCURACY.values(), *COST.values()]
    used = dict.fromkeys(measure for figures in printed.values() for measure in figures)
    measures = [measure for measure in dict.fromkeys([*known, *used]) if measure in used]
    measures = [measure for measure in chosen_measures(chosen) if chosen and measure in used] or measures
    reasons = {entry: find_departures(entry, comparison.data) for entry in entries if entry.runs}
    assumed = [
        entry
        for entry, found in reasons.items()
        if not found and entry.protocol and has_own_recipe(entry.protocol)
    ]

    columns = [ROW, Column("Comparable", kind="text")]
    for measure in measures:
        group = measure.heading if measure in known else f"{measure.keys[-2]} {measure.heading}"
        fields = WITH_SPREAD if measure.is_score else ("",)
        columns += [Column("ours", group, fields), Column("paper", group, ("", "derived"))]
    rows = []
    for entry in entries:
        agreeing = Cell.plain("unknown", "quiet") if entry in assumed else Cell.plain("yes")
        verdict = Cell.plain("no", "worse") if reasons.get(entry) else agreeing
        rows.append([label_cell(entry), verdict if entry.runs else Cell()])
        for measure in measures:
            if measure.is_score:
                ours = score_cell(entry.spread(measure), comparison.notation)
            else:
                ours = cost_cell(entry, measure)
            rows[-1] += [ours, printed[entry].get(measure, Cell(style="published"))]

    notes = seed_notes(comparison)
    if assumed:
        notes.append(
            f"The paper does not say how it trained {', '.join(entry.label for entry in assumed)}. "
            "Here each has its own authors' recipe."
        )
    if any(cell.style == "published" and cell.text.endswith("†") for row in rows for cell in row):
        notes.append("† Not in the paper's text, but worked out from what it states.")
    keys = {key for entry in entries for key in entry.row.published}
    if unknown := sorted(keys - {*ACCURACY, *COST, "derived", "per_class"}):
        notes.append(f"Not shown: {', '.join(unknown)}. A sweep may publish {', '.join(ACCURACY | COST)}.")
    if {COST["params"], COST["gflops"]} & set(measures):
        notes.append("Our sizes are of the fused model, with every convolution and matrix product counted.")
    if {COST["fps"], COST["ms"]} & set(measures):
        notes.append("The paper's speeds are from its authors' hardware, and never comparable with ours.")
    return Sheet("published", "Beside the published figures", columns, rows, notes, _warning(reasons))


def _printed(published: dict[str, Any], notation: Notation) -> dict[Measure, Cell]:
    as_printed = Notation(notation.percent)  # more decimals would claim more than the paper does

    def cell(key: str, value: float | str) -> Cell:
        is_derived = key in published.get("derived", ())
        is_score = key in ACCURACY and not isinstance(value, str)
        text = as_printed.text(float(value)) if is_score else str(value)
        data = (value, int(is_derived))
        return Cell(f"{text}†" if is_derived else text, data, "", "published", is_score and notation.percent)

    known = ACCURACY | COST
    cells = {known[key]: cell(key, value) for key, value in published.items() if key in known}
    for name, figures in published.get("per_class", {}).items():
        cells |= {of_class(name, key): cell(key, value) for key, value in figures.items() if key in ACCURACY}
    return cells


def _warning(reasons: dict[Entry, list[str]]) -> str:
    labels: dict[str, list[str]] = {}
    for entry, found in reasons.items():
        for reason in found:
            labels.setdefault(reason, []).append(entry.label)
    listed = (
        reason if len(rows) == len(reasons) else f"{reason} ({', '.join(rows)})"
        for reason, rows in labels.items()
    )
    return f"Not comparable with the paper: {'; '.join(listed)}." if labels else ""
