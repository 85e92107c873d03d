"""Weights files: safetensors, with all that is needed to rebuild the model in their metadata.

Ultralytics' .pt files are read as if they were such files.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from openwater import parts
from openwater.building import named_modules
from openwater.data.framing import ASSUMED_FRAME_SIDE
from openwater.data.views import Views
from openwater.errors import OpenwaterError, check_format
from openwater.files import write_file
from openwater.inference.stored_code import code_as_trained
from openwater.inference.ultralytics_weights import import_weights, is_ultralytics_file
from openwater.models.build import Architecture, build_detector, without_own_losses
from openwater.models.detector import Detector

FORMAT = 1
METADATA_KEY = "openwater"
BEST_WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class TunedSecondLook:
    """A first pass that found what a full pass did in validation, and the thresholds that go with it."""

    first_pass: float
    thresholds: dict[str, float] | None
    recall_thresholds: dict[str, list[float]] | None


@dataclass(frozen=True)
class ModelCard:
    architecture: Architecture
    classes: tuple[str, ...]
    image_size: int  # the long side to which frames are resized
    detection_cap: int = 100
    thresholds: dict[str, float] | None = None  # the default least score of each class
    recall_thresholds: dict[str, list[float]] | None = None  # the same for a recall of 1%, 2% and so on
    views: Views = field(default_factory=Views)
    frame_side: int = ASSUMED_FRAME_SIDE  # the long side of the frames that training shrank to `image_size`
    own_code: dict[str, str] = field(default_factory=dict)  # a digest of each of the user's modules
    second_look: TunedSecondLook | None = None  # with which it predicts by default, though `views` have none
    validated_on: tuple[str, ...] = ()  # a tag of each validation image, if the data named none itself

    def looking_twice(self, tuned: TunedSecondLook) -> "ModelCard":
        views = replace(self.views, second_look=True, first_pass=tuned.first_pass)
        return replace(
            self,
            views=views,
            thresholds=tuned.thresholds,
            recall_thresholds=tuned.recall_thresholds,
            second_look=None,
        )

    def to_json(self) -> str:
        stored = {"format": FORMAT, **asdict(self)}
        if not self.own_code:
            del stored["own_code"]
        if self.views.margin:  # cards are hashed into requests, and 0.1.0's have no such key
            del stored["views"]["margin"]
        if not self.validated_on:
            del stored["validated_on"]
        if not self.second_look:
            del stored["second_look"]
        if not self.views.second_look:
            del stored["views"]["second_look"], stored["views"]["first_pass"]
        return json.dumps(stored)

    @classmethod
    def from_json(cls, text: str, source: Path) -> "ModelCard":
        fields = json.loads(text)
        check_format(source, fields.pop("format"), FORMAT)
        fields["validated_on"] = tuple(fields.get("validated_on", ()))
        if fields.get("second_look"):
            fields["second_look"] = TunedSecondLook(**fields["second_look"])
        return cls(
            **fields | {"classes": tuple(fields["classes"]), "views": Views(**fields.get("views", {}))}
        )


def save_weights(path: Path, state: Mapping[str, Tensor], card: ModelCard) -> None:
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in state.items()}
    write_file(path, save(tensors, {METADATA_KEY: card.to_json()}))


def weights_file(path: Path) -> Path:
    """A run's folder stands for its best weights."""
    return path / BEST_WEIGHTS if path.is_dir() else path


def read_card(path: Path) -> ModelCard:
    path = weights_file(path)
    if not path.is_file():
        raise OpenwaterError(
            f"There are no weights at {path}. Give a .safetensors or .pt file, or a run's folder. "
            "Weights are never downloaded."
        )
    if is_ultralytics_file(path):
        return read_weights(path)[1]
    try:
        with safe_open(path, "pt") as file:
            return ModelCard.from_json(file.metadata()[METADATA_KEY], path)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise OpenwaterError(
            f"{path} is damaged or is not an openwater weights file, "
            f"such as a run's {BEST_WEIGHTS} or last.safetensors."
        ) from error


def read_weights(path: Path) -> tuple[dict[str, Tensor], ModelCard]:
    """The tensors, by our names, and what they are of."""
    path = weights_file(path)
    if is_ultralytics_file(path) and path.is_file():
        architecture, classes, image_size, state = import_weights(path)
        return state, ModelCard(architecture, classes, image_size, views=Views(margin=False))
    card = read_card(path)
    return load_file(path), card


def load_weights(path: Path, trust: Collection[str] = ()) -> tuple[Detector, ModelCard]:
    """Builds only our own parts and those of the modules in `trust`. Nothing is downloaded.

    The model is for detecting, so a loss or an assigner of the user's own is left out, with its state.
    """
    stored, card = read_weights(path)
    architecture, left_out = without_own_losses(card.architecture)
    architecture = check_trusted_targets(architecture, trust)
    with code_as_trained(architecture, card.own_code, weights_file(path), trust):
        detector = build_detector(architecture, len(card.classes))

    def is_left_out(name: str) -> bool:
        return name.startswith("head.") and not left_out.isdisjoint(name.split("."))

    state = {name: tensor for name, tensor in stored.items() if not is_left_out(name)}
    state |= {name: tensor for name, tensor in detector.state_dict().items() if is_left_out(name)}
    try:
        detector.load_state_dict(state)
    except RuntimeError as error:
        raise OpenwaterError(
            f"{path} does not fit the parts that it names. Has one changed? {error}"
        ) from error
    return detector.eval(), card


def without_downloads(architecture: Architecture) -> Architecture:
    """The same model, where the user has named its parts and so trusts them."""
    return check_trusted_targets(architecture, named_modules(architecture))


def check_trusted_targets(node: Any, trust: Collection[str]) -> Any:
    """An architecture from a file, made safe to instantiate: Hydra would call whatever it names."""
    if isinstance(node, list):
        return [check_trusted_targets(item, trust) for item in node]
    if isinstance(node, dict):
        if "_target_" in node:
            module, _, name = str(node["_target_"]).rpartition(".")
            if module not in trust and not (module == parts.__name__ and name in parts.__all__):
                raise OpenwaterError(
                    f"These weights use {node['_target_']}, which is not part of openwater. Loading it runs "
                    f"its code: if you trust that, add trust=[{module}]."
                )
        if "_args_" in node:  # would get past the next line
            raise OpenwaterError("These weights pass arguments by position, which openwater never writes.")
        return {
            key: False if key == "pretrained" else check_trusted_targets(value, trust)
            for key, value in node.items()
        }
    if isinstance(node, str) and "${" in node:
        raise OpenwaterError(f"These weights hold the interpolation {node}, which openwater never writes.")
    return node
