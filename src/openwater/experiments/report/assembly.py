"""A report from start to end: find the runs, analyse each once, and fill a section for each comparison."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from openwater.config.commands import ReportSettings
from openwater.errors import OpenwaterError, suggest
from openwater.evaluation.size_bins import area_ranges
from openwater.experiments.report.analyses import Analyses, analyse_runs
from openwater.experiments.report.bootstrap_table import Bootstrap
from openwater.experiments.report.breakdowns import compute_breakdowns
from openwater.experiments.report.chart_style import report_style
from openwater.experiments.report.charts import Charts
from openwater.experiments.report.comparison_tables import (
    breakdown_sheet,
    classes_sheet,
    differences_sheet,
    results_sheet,
)
from openwater.experiments.report.comparisons import Comparison, Entry, compare, describe_data
from openwater.experiments.report.fold_table import folds_sheet
from openwater.experiments.report.galleries import draw_galleries
from openwater.experiments.report.gallery_examples import Gallery, Window, choose_examples, cut_out_windows
from openwater.experiments.report.measures import ACCURACY, Measure, check_columns
from openwater.experiments.report.notation import Notation
from openwater.experiments.report.page import Page
from openwater.experiments.report.published import published_sheet
from openwater.experiments.report.robustness import Robustness
from openwater.experiments.report.search_recall import recall_chart, recall_sheet
from openwater.experiments.report.significance import Difference
from openwater.experiments.report.size_tables import report_edges, size_items
from openwater.experiments.report.trials import Trials
from openwater.experiments.runs.stored import FoundRuns, find_runs

log = logging.getLogger(__name__)


def write_report(settings: ReportSettings) -> Path:
    """Returns the page's path."""
    metric, examples, columns = settings.metric, settings.examples, settings.columns
    if metric not in ACCURACY:
        raise OpenwaterError(f"There is no metric {metric}. {suggest(metric, ACCURACY)}")
    found_runs = find_runs(settings.runs)
    finished = [run for run in found_runs.runs if run.status == "finished"]
    edges = report_edges(settings.size_bins, finished)
    if columns is not None:
        check_columns(columns, area_ranges(edges))
    page = Page((settings.output or found_runs.folder / "report").resolve())
    notation = Notation(settings.percent, settings.decimals)
    analyses = analyse_runs(finished, page.output / ".analyses", edges)
    comparisons = [replace(one, notation=notation) for one in compare(found_runs, ACCURACY[metric])]
    galleries = {comparison: choose_examples(comparison, analyses, examples) for comparison in comparisons}
    pixels, unreadable = cut_out_windows(filter(None, galleries.values()))

    notes = [*_unfinished(found_runs), *found_runs.notes, *analyses.notes]
    if unreadable:
        lost = f"{len(unreadable)} of the gallery's frames" if pixels else "The gallery"
        notes.append(f"{lost} had to be left out. Have the images moved? {unreadable[0]}")
    with report_style():
        for comparison in comparisons:
            log.info(f"Drawing {comparison.title}")
            _add_section(page, comparison, analyses, ACCURACY[metric], columns, galleries[comparison], pixels)
    for note in notes:
        log.warning(note)
    return page.write(folder=found_runs.folder, runs=found_runs.runs, finished=len(finished), notes=notes)


def _unfinished(found_runs: FoundRuns) -> list[str]:
    verbs = {"failed": "failed", "unreadable": "cannot be read"}
    return [
        f"{run.path.name} {verbs.get(run.status, 'is unfinished')}, and is in no table. "
        + (run.get("error") or "")
        for run in found_runs.runs
        if run.status != "finished"
    ]


def _add_section(
    page: Page,
    comparison: Comparison,
    analyses: Analyses,
    metric: Measure,
    columns: Sequence[str] | None,
    gallery: Gallery | None,
    pixels: dict[Window, np.ndarray],
) -> None:
    section = page.section(comparison.name, comparison.title)
    bootstrap = Bootstrap(comparison, analyses)
    if comparison.search:
        trials = Trials(comparison, comparison.search)
        section.items += page.add(section, trials.sheet(), trials.chart())
        section.finding = trials.finding()
    else:
        section.items += page.add(
            section,
            folds_sheet(comparison, metric),
            results_sheet(comparison, columns),
            differences_sheet(comparison, columns),
            bootstrap.sheet(columns),
        )
    if not comparison.scored:
        section.items += page.add(section, published_sheet(comparison, columns))
        return
    section.facts = _facts(comparison)
    charts, parts = Charts(comparison, analyses), compute_breakdowns(comparison, analyses)
    if not comparison.search:  # against the best of many, every difference would be biased
        section.finding = _finding(comparison, bootstrap, metric)
        section.items += page.add(section, charts.differences(columns), published_sheet(comparison, columns))
    robustness = Robustness(comparison)
    topics = {
        "Cost": page.add(section, charts.trade_offs(metric)),
        "Training": page.add(section, charts.training()),
        "Classes": page.add(section, charts.per_class(), classes_sheet(comparison, charts.split, columns)),
        "PR and confusion": page.add(section, charts.precision_recall(), charts.confusion()),
        "Recall and false alarms": page.add(section, recall_chart(charts), recall_sheet(comparison)),
        "Size and flight": page.add(
            section,
            *size_items(comparison, charts),
            charts.breakdown(parts),
            breakdown_sheet(comparison, parts),
        ),
        "Robustness": page.add(section, robustness.sheet(), robustness.chart(charts)),
        "Gallery": page.add(section, *draw_galleries(gallery, pixels)) if gallery else [],
    }
    section.topics = {title: items for title, items in topics.items() if items}


def _facts(comparison: Comparison) -> list[str]:
    """What all its rows share."""
    runs = [run for entry in comparison.scored for run in entry.runs]
    facts = [describe_data(comparison.scored[0])]
    for key in ("epochs", "image_size", "working_size"):
        values = {getattr(run.settings, key) if run.settings else None for run in runs}
        if len(values) == 1 and None not in values:
            facts.append(f"{key.replace('_', ' ')}: {values.pop()}")
    if len(comparison.drawn) < len(comparison.scored):
        facts.append(f"figures show {len(comparison.drawn)} of the {len(comparison.scored)} rows")
    return facts


def _finding(comparison: Comparison, bootstrap: Bootstrap, metric: Measure) -> str:
    if not (over_repeats := _verdicts(comparison, comparison.difference, metric)):
        return ""
    heading = f"{comparison.notation.titled(metric.heading)} against “{comparison.baseline.label}”"
    finding = f"{heading}, over {comparison.repeats}. {over_repeats}"
    if over_clips := _verdicts(comparison, bootstrap.difference, metric):
        finding += f" Over {bootstrap.subject}. {over_clips}"
    return finding


def _verdicts(
    comparison: Comparison, difference_of: Callable[[Entry, Measure], Difference | None], metric: Measure
) -> str:
    by_verdict: dict[str, list[str]] = {"better": [], "worse": [], "within noise": [], "unknown": []}
    for entry in comparison.scored:
        if difference := difference_of(entry, metric):
            by_verdict[difference.verdict].append(
                f"“{entry.label}” {comparison.notation.signed(difference.value)}"
            )
    return " ".join(
        f"{'Seed noise is unknown' if verdict == 'unknown' else verdict.capitalize()}: "
        + (", ".join(rows) if len(rows) <= 7 else f"{len(rows)} rows")
        + "."
        for verdict, rows in by_verdict.items()
        if rows
    )
