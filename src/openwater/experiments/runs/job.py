"""A job: one run, with everything about it settled before any training starts."""

import hashlib
import json
import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from openwater import own_code
from openwater.building import build, named_modules
from openwater.config.train import LOSS_GROUPS, JobConfig, TrainerSettings, TrainSettings
from openwater.data.augment.crops import Cropper
from openwater.data.classes import match_classes, without_idle_class_keys
from openwater.data.framing import frame_side_of
from openwater.data.index import Dataset, Split
from openwater.data.indexing.image_checks import check_images
from openwater.data.indexing.split_leaks import image_tag
from openwater.data.samples import DecodedSamples
from openwater.data.views import Views, check_input_side
from openwater.errors import OpenwaterError
from openwater.experiments.runs.identity import (
    code_identity,
    deciding_config,
    digest,
    folds_identity,
    pixels_digest,
    precision_in_id,
    settings_identities,
    split_identity,
)
from openwater.files import slug
from openwater.hardware import choose_device, choose_precision, place_training, training_devices
from openwater.inference.ultralytics_weights import is_ultralytics_file
from openwater.inference.weights import ModelCard, check_trusted_targets, read_card, weights_file
from openwater.training.fit import check_work_for_each_device

log = logging.getLogger(__name__)

NAMED_GROUPS = (
    "backbone",
    "pooling",
    "neck",
    "head",
    "assigner",
    "box_loss",
    "class_loss",
    "augmentation",
    "recipe",
)


@dataclass(frozen=True)
class Job:
    name: str  # readable, and not unique
    id: str
    settings_id: str  # shared by the other seeds
    group: str  # the sweep that asked for it
    config: JobConfig
    settings: TrainSettings  # the config's, with the precision chosen and any stored architecture in place
    dataset: Dataset
    users_sources: dict[str, bytes]
    pixels: str  # a digest of the pictures' bytes
    inputs: dict[str, Any]  # digests of the data, the starting weights and the user's code

    folds_id: str | None = None  # shared by the other folds and seeds of a cross-validation
    jobs_on_device: int = 1  # that share its GPU at once

    @property
    def output(self) -> Path:
        return self.settings.output.resolve()

    @property
    def card(self) -> ModelCard:
        drawn = self.dataset.split("val").frames if self.dataset.has_drawn_val else []
        return ModelCard(
            self.settings.architecture,
            self.dataset.classes,
            self.settings.working_size or self.settings.image_size,
            self.dataset.detection_cap,
            views=Views().changed(self.settings.views),
            frame_side=frame_side_of(self.dataset.split("train")),
            own_code=own_code.digests(self.users_sources),
            validated_on=tuple(map(image_tag, drawn)),
        )

    @property
    def device(self) -> torch.device:
        """That of the first rank."""
        return training_devices(self.settings.trainer.accelerator, self.settings.trainer.devices)[0]

    def frames(self, name: str) -> DecodedSamples:
        split, settings = self.dataset.split(name), self.settings
        if name != "train":
            return DecodedSamples(split, self.card.image_size)
        multiplication = settings.augmentation.get("multiplication")
        edit = build(multiplication).for_split(split) if multiplication else None
        if not settings.working_size:
            return DecodedSamples(split, settings.image_size, edit)
        side = build(settings.crops).stored_side(settings.working_size)
        return DecodedSamples(split, side, edit, packed=True)

    @property
    def device_here(self) -> str:
        """For work after training. The machine that submitted a cluster's jobs may have no GPU."""
        accelerator, devices = self.settings.trainer.accelerator, self.settings.trainer.devices
        if accelerator in ("cpu", "mps"):
            return accelerator
        if isinstance(devices, list) and devices[0] < torch.cuda.device_count():
            return f"cuda:{devices[0]}"
        return "auto"

    @property
    def has_parts_in_main(self) -> bool:
        """Defined in a notebook's cell or in the running script, and not in a module."""
        return own_code.MAIN in {*self.users_sources, *named_modules(self.settings.as_config())}

    @property
    def trusted_modules(self) -> set[str]:
        """Those that the starting weights may name. The job's own parts run anyway."""
        return {*self.settings.trust, *named_modules(self.settings.architecture)}

    def cropper(self, split: Split) -> Cropper | None:
        size = self.settings.working_size
        return build(self.settings.crops).for_split(split, size) if size else None


class JobMaker:
    """Reads and checks each data set once, however many jobs use it."""

    def __init__(self, group: str, runs_elsewhere: bool) -> None:
        self.group, self.runs_elsewhere = group, runs_elsewhere
        self.datasets: dict[str, tuple[Dataset, list[str], str]] = {}

    def __call__(self, config: JobConfig) -> Job:
        settings = replace(config.settings, trainer=self._placed_trainer(config.settings))
        check_input_side("image_size", settings.image_size)
        if settings.working_size:
            Views().changed(settings.views).check_long_side("working_size", settings.working_size)
        dataset, data_identity, pixels = self._dataset(settings.data)
        dataset.check_output(settings.output)
        inputs: dict[str, Any] = {"data": data_identity}
        if settings.weights:
            card = read_card(settings.weights)
            match_classes(card.classes, dataset.split("train"), settings.classes)  # refuses a mistyped name
            inputs["weights"] = hashlib.sha256(weights_file(settings.weights).read_bytes()).hexdigest()
            if config.takes_stored_model:
                architecture = _stored_architecture(card, config)
                settings = replace(settings, **architecture, **_stored_resolution(card, config))
        users_sources = own_code.users_sources(deciding_config(settings))
        inputs["code"] = code_identity(settings, inputs, users_sources)

        settings_ids = settings_identities(settings, inputs, pixels)
        precision = settings.trainer.precision
        if config.settings.trainer.precision == "auto":
            precision = precision_in_id(settings.output, settings_ids, settings.seed, precision)
            if precision == "fp32":  # every device has it, and it may have been asked for
                settings = replace(settings, trainer=replace(settings.trainer, precision=precision))
        settings_id = settings_ids[precision]
        run_id = digest([settings_id, settings.seed])
        return Job(
            _name(config, dataset),
            run_id,
            settings_id,
            self.group,
            config,
            settings,
            dataset,
            users_sources,
            pixels,
            inputs,
            folds_identity(settings, inputs, precision, dataset.fold) if dataset.fold else None,
        )

    def _placed_trainer(self, settings: TrainSettings) -> TrainerSettings:
        """With its devices and its precision chosen."""
        trainer = settings.trainer
        accelerator, which = place_training(settings.device, trainer.accelerator, trainer.devices)
        check_work_for_each_device(build(settings.recipe), trainer.device_count)
        if self.runs_elsewhere and trainer.precision == "auto":
            raise OpenwaterError(
                "The cluster's hardware cannot be seen from here: set trainer.precision to bf16 or 32."
            )
        devices = [choose_device("cpu")] if self.runs_elsewhere else training_devices(accelerator, which)
        if settings.cuda_graph is True and devices[0].type != "cuda" and not self.runs_elsewhere:
            raise OpenwaterError("cuda_graph=true needs an NVIDIA GPU.")
        precision = choose_precision(trainer.precision, *devices)
        return replace(trainer, accelerator=accelerator, devices=which, precision=precision)

    def _dataset(self, config: dict[str, Any]) -> tuple[Dataset, list[str], str]:
        key = json.dumps(without_idle_class_keys(config), sort_keys=True)
        if key not in self.datasets:
            dataset = build(config)
            splits = [dataset.split("train"), dataset.split("val")]
            for split in splits:
                check_images(split)
                if not any((~frame.ignored).any() for frame in split.frames):
                    raise OpenwaterError(f"The {split.name} split of {dataset.name} has no labelled object.")
            counts = " and ".join(f"{len(split.frames)} {split.name}" for split in splits)
            log.info(f"{dataset.name}: {counts} images of {', '.join(dataset.classes)}")
            for note in dataset.notes:
                log.warning(note)
            identity = [*map(split_identity, splits), str(dataset.detection_cap)]
            if dataset.fold:  # with few clips, another division may have this very fold, and not its result
                identity.append(dataset.fold.division)
            self.datasets[key] = dataset, identity, pixels_digest(splits)
        return self.datasets[key]


def _stored_architecture(card: ModelCard, config: JobConfig) -> dict[str, Any]:
    """The weights' own, with any assigner or loss that was chosen in place of theirs."""
    settings = config.settings
    chosen = {
        group: settings.head[group] for group in LOSS_GROUPS if group in config.given & config.choices.keys()
    }
    head = {key: value for key, value in card.architecture["head"].items() if key not in chosen}
    architecture = check_trusted_targets({**card.architecture, "head": head}, settings.trust)
    return architecture | {"head": architecture["head"] | chosen}


def _stored_resolution(card: ModelCard, config: JobConfig) -> dict[str, Any]:
    """Fine-tuning looks at frames as the weights did, unless a size or a view is given."""
    if config.gives_any_of("image_size", "working_size", "views") or config.settings.working_size:
        return {}
    if config.settings.weights and is_ultralytics_file(config.settings.weights):  # trained on whole frames
        return {"image_size": card.image_size}
    is_larger = card.image_size > config.settings.image_size
    views = asdict(card.views) | {"scales": list(card.views.scales)}
    return {"working_size": card.image_size if is_larger else None, "views": views}


def _name(config: JobConfig, dataset: Dataset) -> str:
    choices = config.choices
    chosen = [choices[group] for group in NAMED_GROUPS if group in config.given and group in choices]
    if dataset.fold:
        chosen.append(f"fold{dataset.fold.index}")
    return slug("-".join([config.model_name, *chosen, f"seed{config.settings.seed}"]))
