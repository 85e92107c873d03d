"""Passing what is logged on to the loggers, each step once, however often a run is killed and resumed."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger
from lightning.pytorch.loggers.logger import DummyLogger

from openwater.building import build, locate
from openwater.errors import OpenwaterError
from openwater.extras import require
from openwater.files import write_json
from openwater.signatures import signature
from openwater.training.history import training_values, validation_values

DELIVERED = "loggers.json"  # how many epochs each logger has

Steps = dict[int, dict[str, float]]  # what one epoch logged, by Lightning's step


class Mirror(Protocol):
    """Takes one row for each epoch, from the first even on resuming, and leaves out those that it has."""

    run: Any

    def log_epoch(self, row: dict[str, Any]) -> None: ...


def check_loggers(config: dict[str, Any]) -> None:
    """Without building them, which may open a run on a server."""
    for name, one in config.items():
        kind = locate(one["_target_"])
        if isinstance(kind, type) and not issubclass(kind, Logger):
            raise OpenwaterError(
                f"logger.{name}: {one['_target_']} is not a subclass of lightning.pytorch.loggers.Logger."
            )
        if kind is TensorBoardLogger:
            require("tensorboard")


def build_loggers(config: dict[str, Any], folder: Path) -> dict[str, Logger]:
    """Each writes into the run's folder unless it is told where, and into the same place on resuming."""
    loggers = {}
    for name, one in config.items():
        kind, defaults = locate(one["_target_"]), {}
        parameters = signature(kind).parameters
        if "save_dir" in parameters:
            defaults["save_dir"] = str(folder)
        takes_version = any(
            arg.name == "version" or arg.kind is arg.VAR_KEYWORD for arg in parameters.values()
        )
        if takes_version and isinstance(kind, type) and issubclass(kind, CSVLogger | TensorBoardLogger):
            defaults["version"] = folder.name if one.get("save_dir") else ""
        loggers[name] = build(one, **{key: value for key, value in defaults.items() if one.get(key) is None})
    return loggers


class MetricsRelay(Logger, Callback):
    """The Trainer's one logger. It keeps what is logged in the checkpoint, and passes it on once it is there.

    Lightning itself logs validation before the checkpoint and the losses after it, so that a kill would
    double the one or lose the other.
    """

    def __init__(
        self,
        folder: Path,
        loggers: Mapping[str, Logger] | None = None,
        config: dict[str, Any] | None = None,
        mirror: Mirror | None = None,
    ) -> None:
        super().__init__()
        self.folder, self.loggers, self.config, self.mirror = folder, dict(loggers or {}), config, mirror
        self.saved: list[Steps] = []
        self.pending: Steps = {}  # of the epoch under way
        self.is_in_epoch = False
        self.mirrored = 0
        self.delivered: dict[str, int] = {}

    # With these three, ModelCheckpoint's default folder is `checkpoints` in the run's.
    name = version = ""

    @property
    def save_dir(self) -> str:
        return str(self.folder)

    @property
    def experiment(self) -> Any:
        """For a callback that logs pictures or the like: the first Lightning logger's, or the W&B run."""
        own = [logger.experiment for logger in self.loggers.values() if hasattr(logger, "experiment")]
        if own:
            return own[0]
        return self.mirror.run if self.mirror and self.mirror.run else DummyLogger().experiment

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        values = {name: float(value) for name, value in metrics.items() if name != "epoch"}
        self.pending.setdefault(self.trainer.global_step if step is None else int(step), {}).update(values)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        for logger in self.loggers.values():
            logger.log_hyperparams(params, *args, **kwargs)

    def finalize(self, status: str) -> None:
        if status == "success":
            self.pass_on()
        for logger in self.loggers.values():
            logger.finalize(status)

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        self.trainer = trainer

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        path = self.folder / DELIVERED
        self.delivered = json.loads(path.read_bytes()) if path.exists() else {}
        for name, logger in self.loggers.items():
            starts_anew = isinstance(logger, CSVLogger)  # it empties its file on opening it
            self.delivered[name] = 0 if starts_anew else min(self.delivered.get(name, 0), len(self.saved))
            if not self.delivered[name]:
                logger.log_hyperparams(self.config or {})
        # Callbacks find the latest value of each name, as they would in an unbroken run.
        for steps in self.saved:
            latest = _merged(steps).items()
            trainer.callback_metrics.update({name: torch.tensor(value) for name, value in latest})

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.pass_on()
        self.is_in_epoch = True
        trainer.logged_metrics.clear()

    def on_save_checkpoint(self, trainer: Trainer, _: LightningModule, checkpoint: dict[str, Any]) -> None:
        # Lightning hands over the epoch's last values only afterwards, under this step.
        step = trainer.global_step - 1
        latest = {name: float(value) for name, value in trainer.logged_metrics.items()}
        checkpoint["logged"] = [*self.saved, self.pending | {step: self.pending.get(step, {}) | latest}]

    def on_load_checkpoint(self, trainer: Trainer, _: LightningModule, checkpoint: dict[str, Any]) -> None:
        self.saved = checkpoint.get("logged") or _from_history(checkpoint)

    def pass_on(self) -> None:
        """Only between epochs, when the last one is in the checkpoint."""
        if self.is_in_epoch:
            self.saved.append(self.pending)
            self.pending, self.is_in_epoch = {}, False
        while self.mirror and self.mirrored < len(self.saved):
            self.mirrored += 1
            self.mirror.log_epoch(_merged(self.saved[self.mirrored - 1]) | {"epoch": self.mirrored})
        for name, logger in self.loggers.items():
            for number in range(self.delivered[name], len(self.saved)):
                for step, values in sorted(self.saved[number].items()):
                    logger.log_metrics(values | {"epoch": number + 1}, step)
            logger.save()
            self.delivered[name] = len(self.saved)
            write_json(self.folder / DELIVERED, self.delivered)


def _merged(steps: Steps) -> dict[str, float]:
    """The last value of each name."""
    return {name: value for _, values in sorted(steps.items()) for name, value in values.items()}


def _from_history(checkpoint: dict[str, Any]) -> list[Steps]:
    """For a checkpoint of 0.1.0, which does not say at which step each epoch ended."""
    rows, steps = checkpoint["progress"]["history"], checkpoint["global_step"]
    return [
        {steps * row["epoch"] // len(rows) - 1: training_values(row) | validation_values(row)} for row in rows
    ]
