"""The ✓ columns of an ablation table: what the rows' stored settings differ in, by the config's names."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

from openwater.config.train import LOSS_GROUPS
from openwater.experiments.report.comparisons import Comparison, Entry
from openwater.experiments.report.defaults import TARGET, with_defaults
from openwater.experiments.runs.stored import Run

GROUPS = ("model", "backbone", "pooling", "head", "neck", "augmentation", "recipe")

Place = tuple[str, ...]
Bundles = dict[tuple[str, frozenset[Entry]], dict[Place, str]]  # by their group and the rows that have them


class Switch(NamedTuple):
    group: str
    name: str
    entries: frozenset[Entry]  # that have it


def find_switches(comparison: Comparison) -> list[Switch]:
    """Settings of one group that always come together make one switch. What is merely replaced makes none."""
    stored = {entry: _settings(entry.runs[0]) for entry in comparison.entries if entry.settings}
    settings = {
        entry: dict(_flattened(reduce(with_defaults, stored.values(), own), ()))
        for entry, own in stored.items()
    }
    base = settings.get(comparison.baseline, {})
    bundles: Bundles = {}
    for own in settings.values():
        for place, value in own.items():
            having = frozenset(entry for entry, other in settings.items() if other.get(place) == value)
            is_change = base.get(place) != value or any(
                _drops(other, base, place) for other in settings.values()
            )
            if is_change and len(having) < len(settings):
                bundles.setdefault((place[0], having), {})[place] = value
    return [
        Switch(group, _find_file(group, having, bundles, list(settings)) or _name_by_keys(bundle), having)
        for (group, having), bundle in bundles.items()
    ]


def _settings(run: Run) -> dict[str, dict[str, Any]]:
    """By config group."""
    stored = run.settings
    assert stored
    chosen = {group: dict(getattr(stored, group)) for group in GROUPS}
    for group in GROUPS[1:]:  # these repeat the model's
        for key in ("family", "levels"):
            chosen[group].pop(key, None)
    chosen["model"]["family"] = (stored.model.get("family") or {}).get(TARGET)
    for group in LOSS_GROUPS:
        if isinstance(chosen["head"].get(group), dict):
            chosen[group] = chosen["head"].pop(group)
    resolution = stored.resolution
    sizes = {"image_size": stored.image_size, "working_size": resolution.pop("working_size", None)}
    chosen["recipe"] |= sizes | {"weights": stored.weights}
    chosen["crops"] = {key: resolution.pop(key) for key in stored.crops if key in resolution}
    chosen["views"] = {key.removeprefix("averaged_"): value for key, value in resolution.items()}
    chosen["trainer"] = {key: stored.trainer.get(key) for key in ("precision", "limit_train_batches")}
    chosen["data"] = {"images": run.get("training", "images")}
    return chosen


def _flattened(node: Any, place: Place) -> Iterator[tuple[Place, str]]:
    if isinstance(node, list) and any(isinstance(item, dict) for item in node):
        node = dict(enumerate(node))
    if isinstance(node, dict):
        for key, child in node.items():
            if key != "_partial_":
                yield from _flattened(child, (*place, str(key)))
    elif node is not None and node != []:
        yield place, _as_override(place, node)


def _as_override(place: Place, value: Any) -> str:
    """As on the command line, without the group. A class goes by its last name."""
    keys = ".".join(key for key in place[1:] if key != TARGET)
    if place[-1] == TARGET or place == ("model", "family"):
        value = str(value).rpartition(".")[2]
    elif place == ("recipe", "weights"):
        value = "/".join(str(value).split("/")[-2:])
    return f"{keys}={_literal(value)}" if keys else str(value)


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_literal, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")  # 1.0 and 1 are the same setting
    return str(value).lower() if isinstance(value, bool) else str(value)


def _drops(other: dict[Place, str], base: dict[Place, str], place: Place) -> bool:
    """Whether a row keeps the baseline's part, but without this setting of it."""
    owner = (*place[: -2 if place[-1] == TARGET else -1], TARGET)
    return place not in other and other.get(owner) == base.get(owner)


def _find_file(group: str, having: frozenset[Entry], bundles: Bundles, entries: list[Entry]) -> str | None:
    """The config file that brings a switch: its rows all have it, and any other such row builds on them."""
    if group == "model" and len(bundles[group, having]) == 1:  # its file would also stand for its parts
        return None
    choices = {entry: entry.runs[0].get("choices", group) for entry in entries}
    for choice in filter(None, choices.values()):
        choosing = {entry for entry in entries if choices[entry] == choice}
        brought = [rows for other, rows in bundles if other == group and choosing <= rows]
        if choosing <= having and all(having <= rows for rows in brought):
            return str(choice)
    return None


def _name_by_keys(bundle: dict[Place, str]) -> str:
    classes = [value for place, value in bundle.items() if place[-1] == TARGET]
    return ", ".join(classes or bundle.values())
