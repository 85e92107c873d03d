"""Gathering the folds of a cross-validation into rows, so that they make one table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from openwater.experiments.runs.stored import Run, on_split, row_keys

FOLD_IN_LABEL = re.compile(r"(?<!\S)\+*data\.fold=\d+(?!\S)")


def fold_of(run: Run) -> int | None:
    fold: int | None = run.get("data", "fold")
    return fold


def one_of_each_fold(runs: Iterable[Run]) -> list[Run]:
    """Runs that are of no cross-validation count as one fold."""
    return list({fold_of(run): run for run in runs}.values())


def division_of(run: Run) -> str:
    """What the fingerprint is to one fold: rows that share it may stand in one table."""
    return on_split(run.get("data", "division"), run.get("data", "split"))


def name_without_fold(run: Run) -> str:
    return re.sub(r"-fold\d+$", "", run.row_name)


@dataclass
class FoldedRows:
    """Rows that have every fold that any row has. A mean over other folds would not compare with theirs."""

    runs: dict[str, list[Run]] = field(default_factory=dict)  # by a key of each row's own
    key_of: dict[str, str] = field(default_factory=dict)  # the key of one fold's runs → that of their row
    notes: dict[str, list[str]] = field(default_factory=dict)  # by division, on the rows that lack a fold
    unfolded: set[str] = field(default_factory=set)  # the keys of runs that are of no fold

    def merge_manifests(self, manifests: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """Sweeps in which a row stands for all its folds, whether these had a row or a table each."""
        merged: list[dict[str, Any]] = []
        for manifest in manifests:
            own = self._merge_manifest(manifest)
            if own is None:
                merged.append(manifest)
            elif all((own["name"], own["rows"]) != (other["name"], other["rows"]) for other in merged):
                merged.append(own)
        return merged

    def _merge_manifest(self, manifest: dict[str, Any]) -> dict[str, Any] | None:
        keys = [key or "" for key in row_keys(manifest)]
        folded = [self.runs[self.key_of[key]] for key in keys if key in self.key_of]
        if not folded or manifest.get("search"):
            return None
        rows: dict[str, dict[str, Any]] = {}
        for row, key in zip(manifest["rows"], keys, strict=True):
            label = _without_fold(row["label"]) or name_without_fold(folded[0][0])
            shown = key if key in self.unfolded else self.key_of.get(key)
            if shown or label not in rows:  # a manifest's ids leave out the split
                rows[label] = row | {"label": label, "settings_id": shown and shown.partition("/")[0]}
        return manifest | {
            "name": re.sub(r"-?\bdata\.fold\b", "", manifest["name"]).strip("-"),
            "title": manifest["title"] and _without_fold(manifest["title"]),
            "baseline": _without_fold(manifest["baseline"]) or next(iter(rows)),
            "rows": list(rows.values()),
        }


def gather_folds(groups: Mapping[str, list[Run]]) -> FoldedRows:
    """`groups` has the seeds of each setting, which are of one fold."""
    rows: dict[str, dict[int, str]] = {}  # a row's key → the group of each fold
    for key, (run, *_) in groups.items():
        if (fold := fold_of(run)) is None:
            continue
        if trained_as := run.get("folds_id"):
            row = on_split(trained_as, run.get("data", "split"))
        else:  # results of `evaluate` go by their name
            row = f"{run.name} {division_of(run)}"
        if rows.setdefault(row, {}).setdefault(fold, key) != key:
            rows[key] = {fold: key}

    firsts = {row: groups[next(iter(own.values()))][0] for row, own in rows.items()}
    folded = FoldedRows(unfolded={key for key, runs in groups.items() if fold_of(runs[0]) is None})
    for row, own in rows.items():
        division = division_of(firsts[row])
        alike = (folds for other, folds in rows.items() if division_of(firsts[other]) == division)
        if lacking := sorted(set().union(*alike) - own.keys()):
            folded.notes.setdefault(division, []).append(
                f"{name_without_fold(firsts[row])} lacks fold {', '.join(map(str, lacking))}, "
                "so it is only in the tables of single folds."
            )
        elif len(own) > 1:
            folded.runs[row] = [run for fold in sorted(own) for run in groups[own[fold]]]
            folded.key_of |= dict.fromkeys(own.values(), row)
    return folded


def _without_fold(text: str) -> str:
    return " ".join(FOLD_IN_LABEL.sub("", text).split()).strip(", ")
