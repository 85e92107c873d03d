"""The settings of `train`. conf/train.yaml has their defaults."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal

from openwater.config.fields import Section, parse_settings, setting
from openwater.config.redaction import redact_settings
from openwater.data.corruption_kinds import chosen_kinds
from openwater.errors import OpenwaterError, suggest
from openwater.evaluation.size_bins import size_edges

NETWORK_GROUPS = ("experiment", "model", "backbone", "pooling", "neck", "head")
LOSS_GROUPS = ("assigner", "box_loss", "class_loss")  # each is a key of the head
MODEL_GROUPS = (*NETWORK_GROUPS, *LOSS_GROUPS)
# Groups whose files belong elsewhere than under their own name, and the first line that puts them there.
PACKAGES = {
    "experiment": "_global_",
    "assigner": "head.assigner",
    "box_loss": "head.box_loss",
    "class_loss": "head.class_loss",
}
NOT_IN_PROJECT = "/\\#?%:"
SMALLEST_IMAGE = 64


@dataclass(frozen=True)
class TrainerSettings:
    """Keys of Lightning's Trainer."""

    accelerator: str = setting(decides_id=False)
    devices: int | list[int] = setting(decides_id=False, least=0)  # how many, or which GPUs
    precision: str = setting(decides_id=True, through="the precision that it means on the device")
    check_val_every_n_epoch: int = setting(decides_id=True, least=1)  # it changes which epoch is the best
    limit_train_batches: int | None = setting(decides_id=True, least=1)
    deterministic: bool | Literal["warn"] | None = setting(decides_id=False)
    others: Section = setting(decides_id=True)  # whichever else the user gave

    def __post_init__(self) -> None:
        if self.devices == 0:
            raise OpenwaterError("trainer.devices is a whole number of at least 1, not 0.")

    @property
    def device_count(self) -> int:
        return len(self.devices) if isinstance(self.devices, list) else self.devices

    def as_keys(self) -> dict[str, Any]:
        keys = asdict(self)
        others = keys.pop("others")
        return keys | others


@dataclass(frozen=True)
class LoggerSettings:
    """Weights & Biases, and any Lightning loggers beside it."""

    mode: Literal["auto", "online", "offline", "disabled"]
    project: str | None
    entity: str | None
    upload_weights: bool
    others: Section  # name → the config of a Lightning logger

    def __post_init__(self) -> None:
        if refused := set(self.project or "") & set(NOT_IN_PROJECT):
            raise OpenwaterError(f"W&B allows no {min(refused)} in logger.project.")

    @classmethod
    def grouped(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """The fields, from W&B's keys and either named loggers or the keys of a single one."""
        wandb = {"mode": "disabled", "project": None, "entity": None, "upload_weights": False}
        others = dict(keys)
        if "_target_" not in keys or "upload_weights" in keys:  # a logger may have a `project` of its own
            wandb = {key: others.pop(key, default) for key, default in wandb.items()}
        if "_target_" in others:
            others = {"logger": others}
        check_named_targets("logger", others, wandb)
        return wandb | {"others": {name: one for name, one in others.items() if one}}

    def as_keys(self) -> dict[str, Any]:
        keys = asdict(self)
        others = keys.pop("others")
        return keys | others


@dataclass(frozen=True)
class TrainSettings:
    """Each field says whether it decides a run's id. One that is empty or null adds nothing to it."""

    model: Section = setting(decides_id=True, through="the parts")  # what they share, such as the width
    backbone: Section = setting(decides_id=True)
    pooling: Section = setting(decides_id=True)
    neck: Section = setting(decides_id=True)
    head: Section = setting(decides_id=True)
    weights: Path | None = setting(decides_id=True, through="the file's digest")  # to start from
    classes: Section | None = setting(decides_id=True)  # from the classes of those weights to the data's
    trust: list[str] = setting(decides_id=False)  # the user's modules that those weights may name

    data: Section = setting(decides_id=True, through="the fingerprint of its labels and files")
    augmentation: Section = setting(decides_id=True)
    image_size: int = setting(decides_id=True, least=SMALLEST_IMAGE)  # the side of a training image
    working_size: int | None = setting(decides_id=True, least=SMALLEST_IMAGE)  # of frames to crop from
    crops: Section = setting(decides_id=True)  # used only with a working size
    views: Section = setting(decides_id=True)  # tiles and test-time augmentation
    predict_with_second_look: bool = setting(decides_id=False)  # the run's own scores keep its views
    corruptions: str | list[str] | None = setting(decides_id=False)  # to score the finished run under

    recipe: Section = setting(decides_id=True)
    epochs: int = setting(decides_id=True, through="the recipe", least=1)
    batch_size: int = setting(decides_id=True, through="the recipe", least=1)
    seed: int = setting(decides_id=True, through="the last step of the hash", least=0)
    size_bins: str | list[float] = setting(decides_id=False)  # a finished run is scored again for others
    trainer: TrainerSettings = setting(decides_id=True)
    callbacks: Section = setting(decides_id=True, through="those that do more than watch")

    output: Path = setting(decides_id=False)
    logger: LoggerSettings = setting(decides_id=False)
    dry_run: bool = setting(decides_id=False)
    changed_code: Literal["ask", "reuse", "retrain"] = setting(decides_id=False)
    device: str = setting(decides_id=False)
    jobs: int = setting(decides_id=False, least=1)  # at once
    workers: int | Literal["auto"] = setting(decides_id=False, least=0)  # loader processes of each job
    cache_budget_gb: float = setting(decides_id=False, least=0)
    cuda_graph: bool | Literal["auto"] = setting(decides_id=False)
    compile: bool | Literal["auto"] = setting(decides_id=False)
    batches_at_once: int | Literal["auto"] = setting(decides_id=False, least=1)

    def __post_init__(self) -> None:
        check_image_size(self.image_size)
        chosen_kinds(self.corruptions)
        size_edges(self.size_bins)
        if self.classes and not self.weights:
            raise OpenwaterError("classes= maps the classes of weights=. For the data's, use data.classes=.")
        check_named_targets("callbacks", self.callbacks)

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> "TrainSettings":
        for group in PACKAGES.keys() & config.keys():
            raise OpenwaterError(
                f"The chosen {group} would have no effect. "
                f"Begin its file with the line: # @package {PACKAGES[group]}"
            )
        config = {"model": {}, **config}
        if isinstance(trainer := config.get("trainer"), dict):
            declared = {field.name for field in fields(TrainerSettings)} - {"others"}
            others = {key: value for key, value in trainer.items() if key not in declared}
            config["trainer"] = {key: trainer[key] for key in declared & trainer.keys()} | {"others": others}
        if isinstance(config.get("trust"), str):
            config["trust"] = [config["trust"]]
        if isinstance(logger := config.get("logger"), dict):
            config["logger"] = LoggerSettings.grouped(logger)
        return parse_settings(cls, config)

    @property
    def architecture(self) -> dict[str, Section]:
        return {"backbone": self.backbone, "pooling": self.pooling, "neck": self.neck, "head": self.head}

    def as_config(self) -> dict[str, Any]:
        """As plain values, for config.yaml and W&B."""
        paths = {name: str(value) for name, value in vars(self).items() if isinstance(value, Path)}
        # Loggers and callbacks talk to services, and may be given a key for them.
        redacted = redact_settings({"logger": self.logger.as_keys(), "callbacks": self.callbacks})
        return dict(asdict(self) | paths | {"trainer": self.trainer.as_keys()} | redacted)


def check_named_targets(group: str, entries: Section, other_keys: Collection[str] = ()) -> None:
    """Each entry is a mapping with a `_target_`, or null, which turns it off."""
    for name, entry in entries.items():
        if entry is not None and not (isinstance(entry, dict) and isinstance(entry.get("_target_"), str)):
            hint = f"{suggest(str(name), other_keys)} " if other_keys else ""
            raise OpenwaterError(
                f"There is no key {group}.{name}. {hint}An entry of {group} is a name and what it builds, "
                "as in `mine: {_target_: my_module.MyClass}`."
            )


def check_image_size(size: Any) -> None:
    if type(size) is not int or size < SMALLEST_IMAGE:
        raise OpenwaterError(f"image_size is a whole number of at least {SMALLEST_IMAGE}, not {size}.")
    if size != (below := size // 32 * 32):
        raise OpenwaterError(f"image_size is a multiple of 32, such as {below} or {below + 32}, not {size}.")


@dataclass(frozen=True)
class JobConfig:
    """One job's settings, and how the user arrived at them."""

    settings: TrainSettings
    choices: dict[str, str]  # config group → the file that it took
    given: frozenset[str]  # the keys and groups that were overridden
    command: str  # that asked for it, without secrets

    def gives_any_of(self, *sections: str) -> bool:
        return any(key.partition(".")[0] in sections for key in self.given)

    @property
    def takes_stored_model(self) -> bool:
        return bool(self.settings.weights) and not self.gives_any_of(*NETWORK_GROUPS)

    @property
    def model_name(self) -> str:
        return (
            "finetuned" if self.takes_stored_model else self.choices.get("experiment", self.choices["model"])
        )
