"""The tables of one comparison."""

from collections.abc import Iterable, Sequence

from openwater.data.index import Split
from openwater.experiments.report.ablation_columns import find_switches
from openwater.experiments.report.breakdowns import Breakdown
from openwater.experiments.report.comparisons import Comparison, Entry
from openwater.experiments.report.measures import ACCURACY, COST, Measure, of_class
from openwater.experiments.report.significance import CONFIDENCE, Difference, Spread
from openwater.experiments.report.table_formats import NOTHING, TICK, Cell, Column, Sheet
from openwater.experiments.report.training_columns import TRAINING_COLUMNS, describe_pretraining

ROW = Column("Row", kind="text")
WITH_SPREAD = ("", "sd")
CLASS_KEYS = ("P", "R", "AP50", "AP")
MOST_SWITCHES = 8  # in a ranking, whose models need have nothing in common


def figure_cell(figure: Spread | None, decimals: int = 3, style: str = "") -> Cell:
    if figure is None:
        return Cell()
    detail = "" if figure.deviation is None else f"± {figure.deviation:.{decimals}f}"
    return Cell(f"{figure.mean:.{decimals}f}", (figure.mean, figure.deviation), detail, style)


def cost_cell(entry: Entry, measure: Measure) -> Cell:
    figure = entry.spread(measure)
    return Cell(f"{figure.mean:.{measure.decimals}f}", (figure.mean,)) if figure else Cell()


def label_cell(entry: Entry) -> Cell:
    if entry.runs:
        return Cell.plain(entry.label)
    if entry.row.not_built:
        state = "not built"
    elif entry.unscored:
        state = "not scored"
    else:
        state = "no finished run"
    return Cell.plain(f"{entry.label} ({state})", "quiet")


def _switch_cell(is_on: bool) -> Cell:
    return Cell(TICK, (1,)) if is_on else Cell("", (0,))


def format_signed(value: float) -> str:
    return f"{value:+z.3f}".replace("-", "−")


def _best_in_bold(figures: Iterable[Spread | None]) -> list[Cell]:
    column = list(figures)
    means = {figure.mean for figure in column if figure}
    best = max(means) if len(means) > 1 else None
    return [figure_cell(figure, style="best" if figure and figure.mean == best else "") for figure in column]


def _rows(columns: Iterable[list[Cell]]) -> list[list[Cell]]:
    return [list(row) for row in zip(*columns, strict=True)]


def seed_notes(comparison: Comparison) -> list[str]:
    if not comparison.scored:
        return []
    single = [entry.label for entry in comparison.scored if len(entry.runs) == 1]
    if len(single) == len(comparison.scored):
        return ["Each row has one seed, so seed noise is unknown."]
    notes = ["Mean ± standard deviation over seeds."]
    if single:
        notes.append(f"With one seed, seed noise is unknown for {', '.join(single)}.")
    return notes


def results_sheet(comparison: Comparison) -> Sheet:
    entries, differing = comparison.entries, [] if comparison.whole_models else find_switches(comparison)
    notes = [*comparison.notes, *seed_notes(comparison)]
    too_many = comparison.featured and len(differing) > MOST_SWITCHES
    if too_many:
        notes.append(f"The rows differ in {len(differing)} parts, too many for a column each.")
        differing = []
    columns = {ROW: [label_cell(entry) for entry in entries]}
    for switch in differing:
        columns[Column(switch.name, switch.group, kind="switch")] = [
            _switch_cell(entry in switch.entries) if entry.settings else Cell() for entry in entries
        ]
    if comparison.whole_models or too_many:
        for heading, describe in TRAINING_COLUMNS.items():
            columns[Column(heading, "Training", kind="text")] = [
                Cell.plain(describe(entry.settings)) if entry.settings else Cell() for entry in entries
            ]
    columns[Column("Seeds")] = [Cell.plain(len(entry.runs)) for entry in entries]
    for measure in ACCURACY.values():
        column = Column(measure.heading, measure.group, WITH_SPREAD)
        columns[column] = _best_in_bold(entry.spread(measure) for entry in entries)
    for measure in COST.values():
        columns[Column(measure.heading, measure.group)] = [cost_cell(entry, measure) for entry in entries]
    notes += _run_notes(comparison)
    return Sheet("results", "Results", list(columns), _rows(columns.values()), notes)


def _run_notes(comparison: Comparison) -> list[str]:
    def labels_by(*keys: str) -> dict[object, list[str]]:
        found: dict[object, list[str]] = {}
        for entry in comparison.scored:
            for value in dict.fromkeys(run.get(*keys) for run in entry.runs):
                if value:
                    found.setdefault(value, []).append(entry.label)
        return found

    def listed(found: dict[object, list[str]]) -> str:
        return "; ".join(f"{value} for {', '.join(labels)}" for value, labels in found.items())

    notes = []
    if timed := labels_by("profile", "timed_on"):
        how = f"Timed on {next(iter(timed))}" if len(timed) == 1 else f"Not timed alike: {listed(timed)}"
        notes.append(f"FPS is at batch 1 and ms/image in batches of up to 16, or 4 on a CPU. {how}.")
    if untimed := [entry.label for entry in comparison.scored if not entry.spread(COST["fps"])]:
        notes.append(f"Not timed: {', '.join(untimed)}.")
    if len(labels_by("profile", "image_size")) > 1:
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
            f"seed {run.get('seed')} after epoch {run.get('training', 'epochs')}"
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


def differences_sheet(comparison: Comparison) -> Sheet | None:
    baseline = comparison.baseline
    others = [entry for entry in comparison.scored if entry is not baseline]
    if not baseline.runs or not others:
        return None
    fields = ("", "low", "high", "verdict")
    columns = [ROW, *(Column(f"Δ {measure.heading}", measure.group, fields) for measure in ACCURACY.values())]
    rows = [
        [label_cell(entry), *(_difference_cell(comparison.difference(entry, m)) for m in ACCURACY.values())]
        for entry in others
    ]
    unknown = [entry.label for entry in others if min(len(entry.runs), len(baseline.runs)) == 1]
    notes, warning = [], ""
    if len(unknown) == len(others):
        warning = "With one seed, seed noise is unknown: any of these differences may be chance."
    else:
        notes.append(
            f"In brackets, Welch's {CONFIDENCE:.0%} confidence interval over seeds. "
            "≈ marks a difference within noise: its interval holds zero. "
            "The intervals are not corrected for making many comparisons."
        )
        if unknown:
            notes.append(f"With one seed, seed noise is unknown for {', '.join(unknown)}.")
    return Sheet("differences", f"Differences from {baseline.label}", columns, rows, notes, warning)


def _difference_cell(difference: Difference | None) -> Cell:
    if difference is None:
        return Cell()
    (value, margin), verdict = difference, difference.verdict
    if margin is None:
        return Cell(format_signed(value), (value, None, None, "seed noise unknown"))
    low, high, is_noise = value - margin, value + margin, verdict == "within noise"
    interval = f"[{format_signed(low)}, {format_signed(high)}]"
    return Cell(
        f"≈ {format_signed(value)}" if is_noise else format_signed(value),
        (value, low, high, verdict),
        interval,
        "quiet" if is_noise else verdict,
    )


def classes_sheet(comparison: Comparison, split: Split | None) -> Sheet:
    entries = comparison.scored
    counts = dict(zip(split.classes, split.class_counts().tolist(), strict=True)) if split else {}
    columns = [Column("Class", kind="text"), Column("Objects"), ROW]
    columns += [Column(ACCURACY[key].heading, ACCURACY[key].group, WITH_SPREAD) for key in CLASS_KEYS]
    rows = []
    for name in comparison.classes:
        heads = [Cell.plain(name), Cell.plain(counts.get(name, NOTHING))]
        figures = (
            _best_in_bold(entry.spread(of_class(name, key)) for entry in entries) for key in CLASS_KEYS
        )
        for number, row in enumerate(_rows([[label_cell(entry) for entry in entries], *figures])):
            rows.append([*(Cell("", head.data) if number else head for head in heads), *row])
    notes = [*seed_notes(comparison), "P and R are at IoU 0.5 and each run's confidence of best mean F1."]
    if empty := [
        name for name in entries[0].runs[0].get("metrics", "per_class") if name not in comparison.classes
    ]:
        notes.append(f"Without objects, and so in no mean: {', '.join(empty)}.")
    return Sheet(
        "classes", "By class", columns, rows, notes, rules=frozenset(range(0, len(rows), len(entries)))
    )


def breakdown_sheet(comparison: Comparison, breakdowns: Sequence[Breakdown]) -> Sheet:
    entries = comparison.scored
    columns = {ROW: [*map(label_cell, entries), Cell.plain("Objects", "quiet")]}
    for part in breakdowns:
        for band in part.bands:
            count = Cell() if band.objects is None else Cell.plain(band.objects, "quiet")
            column = Column(band.name, f"{part.measure} by {part.title.lower()}", WITH_SPREAD)
            columns[column] = [*_best_in_bold(band.figures.values()), count]
    notes = [*seed_notes(comparison), "AP by size is COCO's, by area in the original image."]
    if len(breakdowns) > 1:
        notes.append(
            "mAP50 is the papers', over the classes that a band holds; bands hold different classes, "
            "so compare rows within a band. Frames without the metadata are in no band. "
            "A pitch of 90° is straight down."
        )
    title = "By size and flight conditions" if len(breakdowns) > 1 else "By size"
    return Sheet(
        "breakdown", title, list(columns), _rows(columns.values()), notes, rules=frozenset([len(entries)])
    )
