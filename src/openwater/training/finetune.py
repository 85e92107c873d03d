"""Starting from stored weights, whose classes may differ from the data's."""

from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import load_file

from openwater.errors import OpenwaterError
from openwater.inference.weights import read_card, weights_file
from openwater.models.detector import Detector


def start_from(path: Path, detector: Detector, classes: Sequence[str]) -> str:
    """Loads every tensor that fits, and each class's rows by its name. Returns an account of it."""
    stored_classes, stored = read_card(path).classes, load_file(weights_file(path))
    kept = [name for name in classes if name in stored_classes]
    rows, stored_rows = [classes.index(name) for name in kept], [stored_classes.index(name) for name in kept]
    per_class = {id(parameter) for parameter in detector.head.class_parameters()}

    state, fresh = detector.state_dict(keep_vars=True), []
    for name, tensor in state.items():
        source = stored.get(name)
        if source is not None and id(tensor) in per_class and source.shape[1:] == tensor.shape[1:]:
            tensor.data[rows] = source[stored_rows]
        elif source is not None and source.shape == tensor.shape:
            tensor.data.copy_(source)
        else:
            fresh.append(name)
            if id(tensor) in per_class:
                kept = []
    if 2 * len(fresh) > len(state) and any(name.startswith("backbone") for name in fresh):
        raise OpenwaterError(
            f"{path} holds another model: most of it does not fit. Leave out the model keys to use its own."
        )

    report = f"Loaded {len(state) - len(fresh)} of {len(state)} tensors from {path}"
    if fresh:
        parts = dict.fromkeys(name.partition(".")[0] for name in fresh)
        report += f"; the rest, in the {' and '.join(parts)}, start afresh"
    new = [name for name in classes if name not in kept]
    return f"{report}. Classes kept: {', '.join(kept) or 'none'}. New classes: {', '.join(new) or 'none'}."
