"""Which runs make a row, and which rows may stand in one table: only those scored on the same data."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from openwater.experiments.report.folds import (
    division_of,
    fold_of,
    gather_folds,
    name_without_fold,
    one_of_each_fold,
)
from openwater.experiments.report.measures import Measure
from openwater.experiments.report.notation import Notation
from openwater.experiments.report.protocols import read_protocol
from openwater.experiments.report.significance import (
    Difference,
    Spread,
    difference,
    difference_over_folds,
    spread,
)
from openwater.experiments.runs.identity import digest
from openwater.experiments.runs.stored import FoundRuns, Run, StoredSettings, row_keys
from openwater.experiments.sweeps.protocol import TrainingProtocol
from openwater.experiments.sweeps.tables import Row

MOST_DRAWN = 10  # rows that one figure can tell apart


@dataclass(frozen=True, eq=False)
class Entry:
    """A row, with its runs."""

    row: Row
    runs: list[Run]  # finished, by fold and by seed
    pending: list[Run] = field(default_factory=list)  # unfinished or failed
    unscored: list[Run] = field(default_factory=list)  # finished, but not scored on the table's split
    protocol: TrainingProtocol | None = None  # that its published figures presume

    @property
    def label(self) -> str:
        return self.row.label

    @property
    def settings(self) -> StoredSettings | None:
        """What its seeds share."""
        return self.runs[0].settings if self.runs else None

    @property
    def folds(self) -> list[int]:
        """Empty unless it has several."""
        folds = sorted({fold for fold in map(fold_of, self.runs) if fold is not None})
        return folds if len(folds) > 1 else []

    @property
    def seeds(self) -> int:
        """On each fold, at least."""
        return min(Counter(map(fold_of, self.runs)).values(), default=0)

    @property
    def fingerprint(self) -> str | None:
        if self.folds:
            return division_of(self.runs[0])
        return self.runs[0].get("data", "fingerprint") if self.runs else None

    def spread(self, measure: Measure) -> Spread | None:
        return self.spread_of(measure.of)

    def spread_of(self, figure: Callable[[Run], float | None]) -> Spread | None:
        """Over its folds if it has several, and otherwise over its seeds."""
        return spread(self.by_fold(figure) if self.folds else map(figure, self.runs))

    def by_fold(self, figure: Callable[[Run], float | None]) -> list[float | None]:
        """Each fold's mean over its seeds."""
        seeds = (spread(figure(run) for run in self.runs if fold_of(run) == fold) for fold in self.folds)
        return [own.mean if own else None for own in seeds]


@dataclass(frozen=True, eq=False)
class Comparison:
    name: str  # for its files
    title: str
    entries: list[Entry]
    baseline: Entry
    notes: list[str] = field(default_factory=list)
    featured: list[Entry] | None = None  # in a ranking, the rows of no sweep
    data: str | None = None  # these three are its sweep's
    split: str = "val"
    whole_models: bool = False
    search: dict[str, Any] | None = None  # its trials, if its rows are those of a search
    notation: Notation = field(default_factory=Notation)

    @property
    def scored(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.runs]

    @property
    def drawn(self) -> list[Entry]:
        """The rows that figures show."""
        featured = self.featured or []
        first = sorted(self.scored, key=lambda entry: (entry is not self.baseline, entry not in featured))
        return [entry for entry in self.scored if entry in first[:MOST_DRAWN]]

    @property
    def classes(self) -> list[str]:
        """Those that have objects."""
        folds = [run.get("metrics", "per_class") or {} for run in one_of_each_fold(self.scored[0].runs)]
        return [name for name in folds[0] if any(own[name]["AP"] is not None for own in folds)]

    @property
    def folds(self) -> list[int]:
        """Those of a cross-validation, which all its rows have."""
        return self.scored[0].folds if self.scored else []

    @property
    def repeats(self) -> str:
        """What its means, spreads and intervals are over."""
        return "folds" if self.folds else "seeds"

    def difference(self, entry: Entry, measure: Measure) -> Difference | None:
        own, base = entry.spread(measure), self.baseline.spread(measure)
        if not own or not base or entry is self.baseline:
            return None
        if self.folds:
            return difference_over_folds(entry.by_fold(measure.of), self.baseline.by_fold(measure.of))
        return difference(own, base)


def describe_data(entry: Entry) -> str:
    folds = [run.result["data"] for run in one_of_each_fold(entry.runs)]
    data = folds[0]
    images = sum(own["images"] for own in folds) if data["split"] == "val" else data["images"]
    text = f"{data['name']}, {images:,} {data['split']} images"
    if len(folds) == data.get("folds"):
        return f"{text}, {len(folds)} folds"
    if len(folds) > 1:
        return f"{text}, {len(folds)} of {data['folds']} folds"
    return f"{text}, fold {data['fold']} of {data['folds']}" if "fold" in data else text


def compare(found_runs: FoundRuns, rank_by: Measure) -> list[Comparison]:
    """Each sweep's table, then a ranking for each data set that has rows outside the sweeps."""
    groups: dict[str, list[Run]] = {}
    for run in sorted(found_runs.runs, key=lambda run: run.get("seed") or 0):
        if run.status == "finished":
            groups.setdefault(run.get("settings_id") or str(run.path), []).append(run)
    pending = [run for run in found_runs.runs if run.status != "finished"]

    def pending_seeds(settings_id: str | None) -> list[Run]:
        return [
            run
            for run in pending
            if run.settings and run.get("id") == digest([settings_id, run.settings.seed])
        ]

    folded = gather_folds(groups)
    groups |= folded.runs
    comparisons: list[Comparison] = []
    in_sweeps = set(folded.key_of)  # a single fold needs no table of its own
    for manifest in folded.merge_manifests(found_runs.manifests):
        entries = []
        for stored, shown_id in zip(manifest["rows"], row_keys(manifest), strict=True):
            trained_id = stored["settings_id"]
            in_sweeps.update(filter(None, [trained_id, shown_id]))
            row = Row(**{key: value for key, value in stored.items() if key != "settings_id"})
            runs = groups.get(shown_id or "", [])
            seeds = {run.get("seed") for run in runs}
            unscored = [run for run in groups.get(trained_id or "", []) if run.get("seed") not in seeds]
            entries.append(
                Entry(row, runs, pending_seeds(trained_id), unscored, read_protocol(manifest, row))
            )
        comparisons += _tables(manifest, entries)

    by_data: dict[str | None, dict[str, Entry]] = {}
    for key, runs in groups.items():
        entry = Entry(Row(name_without_fold(runs[0])), runs, pending_seeds(key))
        by_data.setdefault(entry.fingerprint, {})[key] = entry
    for everything in by_data.values():
        if set(everything) - in_sweeps:
            comparisons.append(_ranking(everything, in_sweeps, rank_by))
    for comparison in comparisons:
        if comparison.scored:
            comparison.notes.extend(folded.notes.get(comparison.scored[0].fingerprint or "", []))
    return comparisons


def _tables(manifest: dict[str, Any], entries: list[Entry]) -> Iterator[Comparison]:
    """One, unless the sweep varied the data."""
    baseline = next(entry for entry in entries if entry.label == manifest["baseline"])
    home = next((entry.fingerprint for entry in (baseline, *entries) if entry.runs), None)
    parts: dict[str | None, list[Entry]] = {}
    for entry in entries:
        parts.setdefault(entry.fingerprint or home, []).append(entry)
    for part in parts.values():
        title, notes = manifest["title"] or manifest["name"], [manifest["note"]] if manifest["note"] else []
        if len(parts) > 1:
            title += f", on {describe_data(next(entry for entry in part if entry.runs))}"
            notes.append("The sweep's other rows were scored on other data, and have a table of their own.")
        first = baseline if baseline in part else part[0]
        kind = {key: manifest[key] for key in ("data", "split", "whole_models", "search") if key in manifest}
        yield Comparison(manifest["name"], title, part, first, notes, **kind)


def _ranking(entries: dict[str, Entry], in_sweeps: set[str], rank_by: Measure) -> Comparison:
    uses = Counter(entry.label for entry in entries.values())
    for entry in entries.values():
        if uses[entry.label] > 1:
            run = entry.runs[0]
            entry.row.label += f" ({run.get('settings_id') or '/'.join(run.path.parts[-2:])})"
    ranked = sorted(entries.values(), key=lambda entry: -(entry.spread(rank_by) or (0,))[0])
    return Comparison(
        f"results_{ranked[0].runs[0].get('data', 'name')}",
        f"Results on {describe_data(ranked[0])}",
        ranked,
        baseline=ranked[0],
        notes=[f"Ranked by {rank_by.heading}; the first row is the baseline."] if len(ranked) > 1 else [],
        featured=[entry for key, entry in entries.items() if key not in in_sweeps],
    )
