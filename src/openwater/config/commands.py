"""The settings of every command but `train`. Their defaults are in conf/COMMAND.yaml."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from openwater.config.composing import key_of
from openwater.config.fields import Section, check_known, parse_settings, setting
from openwater.config.invocation import Invocation
from openwater.config.train import MODEL_GROUPS, check_image_size
from openwater.data.corruption_kinds import chosen_kinds
from openwater.errors import OpenwaterError
from openwater.evaluation.size_bins import size_edges

TRAINING_GROUPS = ("data", "recipe", "augmentation", "logger", "callbacks")


@dataclass(frozen=True, kw_only=True)
class WeightsSettings:
    """A stored model, and how it looks at a frame."""

    weights: Path | None  # a .safetensors, .pt, .onnx or .xml file, or the folder of a run or an export
    trust: list[str] | str  # the user's own modules that those weights may name
    image_size: int | None  # the long side to which frames are resized; None is the model's own
    views: Section  # tiling and test-time augmentation; a None in it keeps the model's own
    device: int | str  # auto, cpu, gpu, cuda:1 or mps
    output: Path | None  # None is a folder of its own

    def __post_init__(self) -> None:
        if self.image_size is not None:
            check_image_size(self.image_size)

    @property
    def given_weights(self) -> Path:
        if self.weights is None:
            raise OpenwaterError("Give one path as weights=PATH. --help has examples.")
        return self.weights


@dataclass(frozen=True, kw_only=True)
class RuntimeSettings(WeightsSettings):
    """How `evaluate`, `profile` and `predict` run a model."""

    precision: int | str | None  # fp32 (or None), bf16, fp16, or auto for half precision where it is safe
    cuda_graph: bool | Literal["auto"]  # capture the network for each input shape; auto, where that works

    def model_options(self) -> dict[str, Any]:
        """The keyword arguments of `open_model`."""
        return {
            "trust": self.trust,
            "image_size": self.image_size,
            "views": self.views,
            "device": str(self.device),
            "precision": self.precision,
            "cuda_graph": self.cuda_graph,
        }


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(RuntimeSettings):
    predictions: Path | None  # a COCO results file from any tool, in place of weights
    data: Section  # the data set
    classes: Section | None  # renames, merges or drops the classes of the model or of the predictions
    nms_iou: float | None = setting(least=0, most=1)  # None is the model's own, and 1 suppresses nothing
    split: str  # an unlabelled one gives a submission
    corruptions: str | list[str] | None  # to score under as well: all, or some kinds
    name: str | None  # of its row in a report; None takes the file's or the run's
    recall: float | None = setting(least=0, most=1)  # choose thresholds for this, and not for the best F2
    size_bins: str | list[float]  # for AP by size: edges in original pixels, or aitod, tinyperson or coco
    store: bool  # write a copy of the weights that has the thresholds chosen here
    speed: bool  # time the model too, if no run is training on its device

    def __post_init__(self) -> None:
        if bool(self.weights) == bool(self.predictions):
            raise OpenwaterError("Give either weights=PATH or predictions=FILE. --help has examples.")
        chosen_kinds(self.corruptions)
        size_edges(self.size_bins)
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class PredictSettings(RuntimeSettings):
    source: int | str | None  # an image, a folder, a video, a camera's number or a stream's URL
    classes: Section | None  # renames, merges or drops the model's classes
    threshold: float | dict[str, float] | None = setting(least=0, most=1)  # the least score, or some by class
    recall: float | None = setting(least=0, most=1)  # take the thresholds that gave this on validation
    draw: bool  # write annotated pictures or a video
    batch_size: int | None = setting(least=1)  # None is 1 on a CPU and up to 16 on a GPU
    max_frames: int | None = setting(least=1)  # of each video or live source
    frames_per_second: float | None = setting(least=0.001, most=1000)  # to search; None is every frame
    give_up_after: float | None = setting(least=0)  # seconds without a live frame; None waits for ever

    @property
    def given_source(self) -> int | str:
        if self.source is None:
            raise OpenwaterError(
                "Give one image, folder, video, camera or stream as source=. --help has examples."
            )
        return self.source


@dataclass(frozen=True, kw_only=True)
class SightingsSettings:
    predictions: Path | None  # the folder that `predict` wrote
    source: Path | None  # where the footage is now; None is where it was searched
    output: Path | None  # None is the folder of the predictions
    people: list[str] | str | None  # the classes to rank first; None goes by their names
    max_gap: float = setting(least=0, most=60)  # seconds for which an object may go undetected
    telemetry: Path | None  # a CSV, an SRT or SeaDronesSee's JSON; None is each file's own
    takeoff_height: float | None = setting(least=-500, most=5000)  # metres above the water
    field_of_view: float | None = setting(least=1, most=170)  # degrees across, where the files give none
    coordinate_order: Literal["latitude_first", "longitude_first"] | None  # of an SRT that does not settle it

    @property
    def predictions_folder(self) -> Path:
        if self.predictions is None:
            raise OpenwaterError(
                "Give the folder that predict wrote as predictions=PATH. --help has examples."
            )
        is_its_file = self.predictions.stem == "predictions" and self.predictions.is_file()
        return self.predictions.parent if is_its_file else self.predictions


@dataclass(frozen=True, kw_only=True)
class NegativesSettings:
    sightings: Path  # the folder that `sightings` wrote
    decisions: Path  # the file that its review page saved
    output: Path | None  # None is a folder of the flight's own in outputs/negatives


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """An untrained model. Each part has its `_target_` and that class's arguments."""

    backbone: Section
    pooling: Section
    neck: Section
    head: Section
    num_classes: int = setting(least=1)

    @property
    def architecture(self) -> dict[str, Section]:
        return {"backbone": self.backbone, "pooling": self.pooling, "neck": self.neck, "head": self.head}


@dataclass(frozen=True, kw_only=True)
class ProfileSettings(RuntimeSettings, ModelSettings):
    speed: bool  # False only counts
    layers: bool | int = setting(least=1)  # list every layer, or the blocks down to this depth


@dataclass(frozen=True, kw_only=True)
class ExportSettings(WeightsSettings):
    format: Literal["onnx", "openvino"]
    precision: str  # fp32 or fp16; OpenVINO also has int8
    frame_size: str | None  # a camera's WIDTHxHEIGHT fixes the input's shape at one such frame
    classes: Section | None  # renames, merges or drops the model's classes
    threshold: float | dict[str, float] | None = setting(least=0, most=1)  # to store in place of the model's
    recall: float | None = setting(least=0, most=1)  # store the thresholds that gave this on validation
    data: Section  # for int8: calibrated on its training split, and measured on its validation split
    calibration_images: int = setting(least=1)  # for int8, spread evenly over the training split


@dataclass(frozen=True, kw_only=True)
class InspectSettings:
    data: Section  # the data set
    augmentation: Section  # for the augmented samples
    som: Section  # SOM's augmentation, for the class totals that its counts would give
    image_size: int = setting(least=32, most=16384)  # at which objects' sizes are measured
    levels: list[int] = setting(least=1, most=7)  # that the head reads; level i has stride 2^i
    samples: int = setting(least=0)  # pictures on the page
    output: Path  # an inspection replaces the last one there

    def __post_init__(self) -> None:
        if not self.levels:
            raise OpenwaterError("levels must list at least one head level, such as [2,3,4].")

    @property
    def som_copies(self) -> Any:
        return self.som["multiplication"]["copies"]


@dataclass(frozen=True, kw_only=True)
class ConvertSettings:
    data: Section  # the data set
    format: str  # coco or yolo
    output: Path  # must be new or empty


@dataclass(frozen=True, kw_only=True)
class ReportSettings:
    runs: Path  # one run's folder, or any folder above runs and results of `evaluate`
    output: Path | None  # None is RUNS/report
    metric: str  # for rankings, verdicts and the cost charts
    columns: list[str] | None  # of the tables of results; None is the usual ones
    percent: bool  # or fractions. CSV always has fractions
    decimals: int | None = setting(least=0, most=6)  # of scores; None is a tenth of a point
    size_bins: str | list[float] | None  # for AP by size; None is the runs' own if they agree, or else aitod
    examples: int = setting(least=0)  # misses and false alarms in each gallery


@dataclass(frozen=True, kw_only=True)
class CacheSettings:
    clear: bool  # remove what is listed


def read_settings[Settings](kind: type[Settings], invocation: Invocation) -> Settings:
    _refuse_hydra_keys(invocation)
    return parse_settings(kind, invocation.config())


def read_model_settings[Settings](kind: type[Settings], invocation: Invocation) -> Settings:
    """An experiment also says how to train. That is passed over, unless the caller gave it by hand."""
    _refuse_hydra_keys(invocation)
    config = invocation.config()
    own = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    refuse_unused(invocation, TRAINING_GROUPS, "only matters to training")
    stray = [key for key in _given_sections(invocation) if key in config]
    check_known(stray, {*own, *MODEL_GROUPS})
    return parse_settings(kind, {key: value for key, value in config.items() if key in own})


def refuse_unused(invocation: Invocation, keys: Collection[str], reason: str) -> None:
    """Refuses these keys, and those within them, if the caller gave them a value."""
    for key in _given_sections(invocation):
        if key in keys:
            raise OpenwaterError(f"{key} {reason}. Leave it out.")


def _refuse_hydra_keys(invocation: Invocation) -> None:
    refuse_unused(invocation, ["hydra"], "has no settings that this command uses")


def _given_sections(invocation: Invocation) -> list[str]:
    """The top-level key of each override that sets a value."""
    keys = [key_of(override) for override in invocation.overrides if not override.endswith("=null")]
    return [key.replace("/", ".").partition(".")[0] for key in keys]
