"""Starting from stored weights, whose model and classes may differ from the run's."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from openwater import parts
from openwater.building import named_modules
from openwater.data.classes import ClassMap, Renames, match_classes
from openwater.data.index import NO_CLASS, Split
from openwater.errors import OpenwaterError
from openwater.inference.weights import ModelCard, check_trusted_targets, read_weights
from openwater.models.build import build_detector, without_own_losses
from openwater.models.detector import Detector
from openwater.training.counterparts import Counterpart, find_counterparts

LEAST_BACKBONE_SHARE = 0.25  # below this, and with most of the rest missing too, the file is a mistake
MOST_NAMED_CLASSES = 3  # of those that merge into one


def start_from(
    path: Path, detector: Detector, split: Split, renames: Renames = None, trust: Collection[str] = ()
) -> str:
    """Loads every tensor that has a counterpart, and each class's rows by its name. Returns an account."""
    stored, card = read_weights(path)
    counterparts = counterparts_in(stored, card, detector, trust)
    classes = match_classes(card.classes, split, renames)
    per_class = {id(parameter) for parameter in detector.head.class_parameters()}

    state = detector.state_dict(keep_vars=True)
    loaded = {}  # the number of values in each tensor, by its id
    for name, counterpart in counterparts.items():
        tensor, source = state[name], counterpart.read(stored)
        if id(tensor) in per_class:
            loaded[id(tensor)] = _load_class_rows(tensor, source, classes)
        else:
            tensor.data.copy_(source)
            loaded[id(tensor)] = tensor.numel()

    shares = {}
    for name, part in detector.named_children():
        if total := sum(parameter.numel() for parameter in part.parameters()):
            shares[name] = sum(loaded.get(id(parameter), 0) for parameter in part.parameters()) / total
    if 2 * len(counterparts) < len(state) and shares.get("backbone", 1) < LEAST_BACKBONE_SHARE:
        raise OpenwaterError(
            f"{path} holds another model: most of it does not fit. Leave out the model keys to use its own, "
            "or give weights of this model's family and size."
        )
    listed = ", ".join(f"{name} {int(100 * share)}%" for name, share in shares.items())
    rest = "" if len(counterparts) == len(state) else " The rest starts afresh."
    has_rows = bool(per_class & loaded.keys()) or (not per_class and not rest)
    account = f"Parameters loaded from {path}: {listed}.{rest} {_account(classes, card.classes, has_rows)}"
    width = card.architecture["head"].get("min_class_width")
    if width and not has_rows and shares.get("neck") == 1 and max(classes.targets) != NO_CLASS:
        account += f" Its class branches are wider: to keep its classes, add +head.min_class_width={width}."
    return account


def counterparts_in(
    stored: Mapping[str, Tensor], card: ModelCard, detector: Detector, trust: Collection[str]
) -> dict[str, Counterpart]:
    """The stored model is built for its structure alone, which needs no loss that the run has dropped."""
    architecture = card.architecture
    if named_modules(architecture) - {parts.__name__, *trust}:
        architecture, _ = without_own_losses(architecture)
    with torch.random.fork_rng(devices=[]):
        source = build_detector(check_trusted_targets(architecture, trust), len(card.classes))
    return find_counterparts(detector, source, stored)


def _load_class_rows(tensor: Tensor, source: Tensor, classes: ClassMap) -> int:
    """Classes that merge give their mean. Returns the number of values loaded."""
    count = 0
    for row in range(len(classes.names)):
        if members := classes.members(row):
            tensor.data[row] = source[members].mean(0)
            count += tensor[row].numel()
    return count


def _account(classes: ClassMap, stored_names: Sequence[str], has_rows: bool) -> str:
    kept, new = [], []
    for row, name in enumerate(classes.names):
        sources = [stored_names[member] for member in classes.members(row)]
        if not sources or not has_rows:
            new.append(name)
        elif sources == [name]:
            kept.append(name)
        elif len(sources) <= MOST_NAMED_CLASSES:
            kept.append(f"{name} (from {' and '.join(sources)})")
        else:
            kept.append(f"{name} (from {len(sources)} classes)")
    return f"Classes kept: {', '.join(kept) or 'none'}. New classes: {', '.join(new) or 'none'}."
