"""The tables of one comparison."""

from collections.abc import Sequence
from dataclasses import replace

from openwater.data.index import Split
from openwater.experiments.report.ablation_columns import find_switches
from openwater.experiments.report.breakdowns import Breakdown
from openwater.experiments.report.cells import (
    DIFFERENCE_FIELDS,
    ROW,
    WITH_SPREAD,
    best_in_bold,
    by_rows,
    cost_cell,
    difference_cell,
    label_cell,
    switch_cell,
)
from openwater.experiments.report.comparability import PRECISION
from openwater.experiments.report.comparisons import Comparison
from openwater.experiments.report.folds import fold_of
from openwater.experiments.report.measures import (
    ACCURACY,
    CLASS_KEYS,
    COST,
    SEEDS,
    TRAINING,
    Measure,
    chosen_measures,
    of_class,
)
from openwater.experiments.report.significance import CONFIDENCE
from openwater.experiments.report.table_formats import NOTHING, Cell, Column, Sheet
from openwater.experiments.report.training_columns import TRAINING_COLUMNS, describe_pretraining
from openwater.experiments.runs.stored import Run

MOST_SWITCHES = 8  # in a ranking, whose models need have nothing in common
MOST_CLASSES_ACROSS = 12  # more would not fit a page, and go down the rows


def seed_notes(comparison: Comparison) -> list[str]:
    if not comparison.scored:
        return []
    if comparison.folds:
        has_seeds = any(len(entry.runs) > len(comparison.folds) for entry in comparison.scored)
        each = ", each of which is the mean over its seeds" if has_seeds else ""
        return [f"Mean ± standard deviation over {len(comparison.folds)} folds{each}."]
    single = [entry.label for entry in comparison.scored if len(entry.runs) == 1]
    if len(single) == len(comparison.scored):
        return ["Each row has one seed, so seed noise is unknown."]
    counts = {len(entry.runs) for entry in comparison.scored} - {1}
    seeds = f"{min(counts)} to {max(counts)}" if len(counts) > 1 else min(counts)
    notes = [f"Mean ± standard deviation over {seeds} seeds."]
    if single:
        notes.append(f"With one seed, seed noise is unknown for {', '.join(single)}.")
    return notes


def interval_note(comparison: Comparison) -> str:
    if comparison.folds:
        kind = (
            f"the {CONFIDENCE:.0%} confidence interval of the differences paired by fold, with Nadeau and "
            "Bengio's correction for shared training images. It covers training and scoring on other clips."
        )
    else:
        kind = (
            f"Welch's {CONFIDENCE:.0%} confidence interval over seeds. "
            "It covers training again, and not scoring on other images."
        )
    return (
        f"In brackets, {kind} ≈ marks a difference within noise: its interval holds zero. "
        "The intervals are not corrected for making many comparisons."
    )


def results_sheet(comparison: Comparison, chosen: Sequence[str] | None = None) -> Sheet:
    """`chosen` is the report's `columns`."""
    entries, differing = comparison.entries, [] if comparison.whole_models else find_switches(comparison)
    notes = [*comparison.notes, *seed_notes(comparison)]
    too_many = comparison.featured and len(differing) > MOST_SWITCHES
    if too_many:
        notes.append(f"The rows differ in {len(differing)} parts, too many for a column each.")
        differing = []
    columns = {ROW: [label_cell(entry) for entry in entries]}
    for switch in differing:
        columns[Column(switch.name, switch.group, kind="switch")] = [
            switch_cell(entry in switch.entries) if entry.settings else Cell() for entry in entries
        ]
    if chosen is None:
        described = [TRAINING, SEEDS] if comparison.whole_models or too_many else [SEEDS]
    else:
        described = list(chosen)
    if TRAINING in described:
        for heading, describe in TRAINING_COLUMNS.items():
            columns[Column(heading, "Training", kind="text")] = [
                Cell.plain(describe(entry.settings)) if entry.settings else Cell() for entry in entries
            ]
    if SEEDS in described:
        columns[Column("Seeds")] = [Cell.plain(entry.seeds) for entry in entries]
    measures = chosen_measures(chosen)
    for measure in measures:
        if measure.is_score:
            column = Column(measure.heading, measure.group, WITH_SPREAD)
            columns[column] = best_in_bold((entry.spread(measure) for entry in entries), comparison.notation)
        else:
            columns[Column(measure.heading, measure.group)] = [cost_cell(entry, measure) for entry in entries]
    notes += _run_notes(comparison, measures)
    return Sheet("results", "Results", list(columns), by_rows(columns.values()), notes)


def _run_notes(comparison: Comparison, shown: Sequence[Measure]) -> list[str]:
    def labels_by(*keys: str) -> dict[object, list[str]]:
        found: dict[object, list[str]] = {}
        for entry in comparison.scored:
            for value in dict.fromkeys(run.get(*keys) for run in entry.runs):
                if value:
                    found.setdefault(value, []).append(entry.label)
        return found

    def listed(found: dict[object, list[str]]) -> str:
        return "; ".join(f"{value} for {', '.join(labels)}" for value, labels in found.items())

    notes, shows_speed = [], COST["fps"] in shown or COST["ms"] in shown
    precisions = labels_by("training", "precision")
    if len(precisions) > 1:
        notes.append(f"Not trained in the same precision: {listed(precisions)}.")
    elif reduced := precisions.keys() - {PRECISION}:
        notes.append(f"Trained in {reduced.pop()} mixed precision, not in {PRECISION}.")
    if shows_speed and (timed := labels_by("profile", "timed_on")):
        how = f"Timed on {next(iter(timed))}" if len(timed) == 1 else f"Not timed alike: {listed(timed)}"
        notes.append(f"FPS is at batch 1 and ms/image in batches of up to 16, or 4 on a CPU. {how}.")
    untimed = [entry.label for entry in comparison.scored if not entry.spread(COST["fps"])]
    if shows_speed and untimed:
        notes.append(f"Not timed: {', '.join(untimed)}.")
    if (shows_speed or COST["gflops"] in shown) and len(labels_by("profile", "image_size")) > 1:
        notes.append("GFLOPs and speeds are for a square of each row's own input size.")
    if len(caps := labels_by("metrics", "detection_cap")) > 1:
        notes.append(f"The detections scored per image differ: {listed(caps)}.")
    pretrained: dict[str, list[str]] = {}
    for entry in comparison.scored:
        if entry.settings and entry.settings.weights:
            pretrained.setdefault(describe_pretraining(entry.settings), []).append(entry.label)
    notes += [f"Pretrained, from {source}: {', '.join(labels)}." for source, labels in pretrained.items()]
    for entry in comparison.entries:
        if entry.row.not_built:
            notes.append(f"{entry.label} is not built. {entry.row.not_built}")
        if stops := [
            f"{_fold_of(run)}seed {run.get('seed')} after epoch {run.get('training', 'epochs')}"
            for run in entry.runs
            if run.get("training", "stopped_early")
        ]:
            notes.append(f"{entry.label} stopped early: {', '.join(stops)}.")
        notes += [
            f"{entry.label} lacks seed {run.settings.seed} ({run.status})."
            for run in entry.pending
            if run.settings
        ]
        notes += [
            f"{entry.label} lacks seed {run.get('seed')} (not scored on {comparison.split})."
            for run in entry.unscored
        ]
    return notes


def _fold_of(run: Run) -> str:
    return "" if (fold := fold_of(run)) is None else f"fold {fold}, "


def differences_sheet(comparison: Comparison, chosen: Sequence[str] | None = None) -> Sheet | None:
    baseline = comparison.baseline
    others = [entry for entry in comparison.scored if entry is not baseline]
    measures = [measure for measure in chosen_measures(chosen) if measure.is_score]
    if not baseline.runs or not others or not measures:
        return None
    columns = [ROW, *(Column(f"Δ {m.heading}", m.group, DIFFERENCE_FIELDS) for m in measures)]
    rows = [
        [
            label_cell(entry),
            *(difference_cell(comparison.difference(entry, m), comparison.notation) for m in measures),
        ]
        for entry in others
    ]
    unknown = [entry.label for entry in others if min(len(entry.runs), len(baseline.runs)) == 1]
    notes, warning = [], ""
    if len(unknown) == len(others):
        warning = "With one seed, seed noise is unknown: any of these differences may be chance."
    else:
        notes.append(interval_note(comparison))
        if unknown:
            notes.append(f"With one seed, seed noise is unknown for {', '.join(unknown)}.")
    return Sheet("differences", f"Differences from {baseline.label}", columns, rows, notes, warning)


def classes_sheet(comparison: Comparison, split: Split | None, chosen: Sequence[str] | None = None) -> Sheet:
    """A block for each metric, with the classes across the columns."""
    entries, classes = comparison.scored, comparison.classes
    keys = [key for key in chosen or () if key in CLASS_KEYS or key.startswith("mAP")] or CLASS_KEYS
    counts = dict(zip(split.classes, split.class_counts().tolist(), strict=True)) if split else {}
    labels = [label_cell(entry) for entry in entries]
    scores = {
        (name, key): best_in_bold(
            (entry.spread(of_class(name, key)) for entry in entries), comparison.notation
        )
        for name in classes
        for key in keys
    }
    notes = seed_notes(comparison)
    if {"P", "R"} & set(keys):
        notes.append("P and R are at IoU 0.5 and each run's confidence of best mean F1.")
    if empty := [name for name in entries[0].runs[0].get("metrics", "per_class") if name not in classes]:
        notes.append(f"Without objects, and so in no mean: {', '.join(empty)}.")

    def in_blocks(heads: list[Column], figures: list[Column], blocks: list[list[list[Cell]]]) -> Sheet:
        rows = [row for block in blocks for row in by_rows(block)]
        rules = frozenset(range(0, len(rows) + 1, len(entries)))
        return Sheet("classes", "By class", [*heads, ROW, *figures], rows, notes, rules=rules)

    def once(value: str | int) -> list[Cell]:
        return [Cell.plain(value), *[Cell("", (value,))] * (len(entries) - 1)]

    down = in_blocks(
        [Column("Class", kind="text"), Column("Objects")],
        [Column(ACCURACY[key].heading, ACCURACY[key].group, WITH_SPREAD) for key in keys],
        [
            [once(name), once(counts.get(name, NOTHING)), labels, *(scores[name, key] for key in keys)]
            for name in classes
        ],
    )
    if len(classes) > MOST_CLASSES_ACROSS:
        return down
    across = in_blocks(
        [Column("Metric", kind="text")],
        [Column(name) for name in classes],
        [[once(ACCURACY[key].heading), labels, *(scores[name, key] for name in classes)] for key in keys],
    )
    if counts:
        totals = ("Objects", "", *(counts[name] for name in classes))
        across.rows.append([Cell.plain(value, "quiet") for value in totals])
    return replace(across, records=down)


def breakdown_sheet(comparison: Comparison, breakdowns: Sequence[Breakdown]) -> Sheet:
    entries = comparison.scored
    columns = {ROW: [*map(label_cell, entries), Cell.plain("Objects", "quiet")]}
    for part in breakdowns:
        for band in part.bands:
            count = Cell() if band.objects is None else Cell.plain(band.objects, "quiet")
            column = Column(band.name, f"{part.measure} by {part.title.lower()}", WITH_SPREAD)
            columns[column] = [*best_in_bold(band.figures.values(), comparison.notation), count]
    notes = [*seed_notes(comparison), "AP by size is COCO's, by area in the original image."]
    if len(breakdowns) > 1:
        notes.append(
            "mAP50 is YOLO-style, over the classes that a band holds; bands hold different classes, "
            "so compare rows within a band. Frames without the metadata are in no band. "
            "A pitch of 90° is straight down."
        )
    title = "By size and flight conditions" if len(breakdowns) > 1 else "By size"
    return Sheet(
        "breakdown", title, list(columns), by_rows(columns.values()), notes, rules=frozenset([len(entries)])
    )
