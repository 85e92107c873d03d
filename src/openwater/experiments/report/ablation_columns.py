"""The ✓ columns of an ablation table: what the rows' stored settings differ in."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from openwater.experiments.report.comparisons import Comparison, Entry
from openwater.experiments.runs.stored import Run

GROUPS = ("model", "backbone", "pooling", "head", "neck", "augmentation", "recipe", "trainer")
TARGET = "_target_"

Place = tuple[str, ...]


class Switch(NamedTuple):
    group: str
    name: str
    entries: frozenset[Entry]  # that have it


def find_switches(comparison: Comparison) -> list[Switch]:
    """Settings of one group that always come together make one switch. What is merely replaced makes none."""
    settings = {entry: _flat_settings(entry.runs[0]) for entry in comparison.entries if entry.settings}
    base = settings.get(comparison.baseline, {})
    bundles: dict[tuple[str, frozenset[Entry]], dict[Place, str]] = {}
    for own in settings.values():
        for place, value in own.items():
            having = frozenset(entry for entry, other in settings.items() if other.get(place) == value)
            is_change = base.get(place) != value or any(
                _drops(other, base, place) for other in settings.values()
            )
            if is_change and len(having) < len(settings):
                bundles.setdefault((place[0], having), {})[place] = value
    return [
        Switch(group, _name(group, bundle, having, list(settings)), having)
        for (group, having), bundle in bundles.items()
    ]


def _flat_settings(run: Run) -> dict[Place, str]:
    stored = run.settings
    assert stored
    chosen = {group: getattr(stored, group) for group in GROUPS}
    for group in GROUPS[1:]:  # these repeat the model's
        chosen[group] = {
            key: value for key, value in chosen[group].items() if key not in ("family", "levels")
        }
    chosen["model"] = chosen["model"] | {"family": (chosen["model"].get("family") or {}).get(TARGET)}
    chosen["recipe"] |= {"image_size": stored.image_size, "weights": stored.weights}
    if not chosen["augmentation"].get("mixup"):  # as in the runs of 0.1.0, which have no such key
        chosen["augmentation"].pop("mixup", None)
    chosen["resolution"] = stored.resolution
    chosen["trainer"] = {key: chosen["trainer"].get(key) for key in ("precision", "limit_train_batches")}
    chosen["data"] = {"train_images": run.get("training", "images")}
    return dict(_flattened(chosen, ()))


def _flattened(node: Any, place: Place) -> Iterator[tuple[Place, str]]:
    if isinstance(node, list) and any(isinstance(item, dict) for item in node):
        node = dict(enumerate(node))
    if isinstance(node, dict):
        for key, child in node.items():
            if key != "_partial_":
                yield from _flattened(child, (*place, str(key)))
    elif node is not None and node != []:
        yield place, _text(place, node)


def _text(place: Place, value: Any) -> str:
    if place[-1] == TARGET or place == ("model", "family"):
        return str(value).rpartition(".")[2]
    if place == ("model", "levels"):
        is_range = len(value) > 1 and sorted(value) == list(range(min(value), max(value) + 1))
        return f"P{min(value)}–P{max(value)}" if is_range else ", ".join(f"P{level}" for level in value)
    if place == ("recipe", "weights"):
        return "pretrained from " + "/".join(str(value).split("/")[-2:])
    return f"{place[-1]}={str(value).lower() if isinstance(value, bool) else value}"


def _drops(other: dict[Place, str], base: dict[Place, str], place: Place) -> bool:
    """Whether a row keeps the baseline's part, but without this setting of it."""
    owner = (*place[: -2 if place[-1] == TARGET else -1], TARGET)
    return place not in other and other.get(owner) == base.get(owner)


def _name(group: str, bundle: dict[Place, str], having: frozenset[Entry], entries: list[Entry]) -> str:
    """The shorter of its one class and the config file that exactly these rows chose; else its settings."""
    classes = [value for place, value in bundle.items() if place[-1] == TARGET]
    names = classes[:] if len(classes) == 1 else []
    choices = {entry: entry.runs[0].get("choices", group) for entry in entries}
    choice = choices[next(iter(having))]
    if choice and group != "model" and having == {entry for entry in entries if choices[entry] == choice}:
        names.append(choice)
    return min(names, key=len, default=", ".join(classes or bundle.values()))
