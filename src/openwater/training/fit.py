"""Assembling the Lightning trainer and running it."""

import inspect
import logging
import pickle
import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.callbacks import LambdaCallback, ProgressBar

from openwater.errors import OpenwaterError, suggest
from openwater.memory import keep_freed_memory
from openwater.training import distributed
from openwater.training.checkpoints import CHECKPOINT, AtomicCheckpointIO, SaveEveryEpoch
from openwater.training.datamodule import DetectionData
from openwater.training.determinism import deterministic_algorithms
from openwater.training.loggers import MetricsRelay
from openwater.training.module import DetectionModule
from openwater.training.recipe import Recipe
from openwater.training.users_callbacks import build_callbacks

# Trainer keys that would silently change the recipe or the record, and what to use in their place.
REFUSED_KEYS = {
    **dict.fromkeys(["max_epochs", "min_epochs", "max_steps", "min_steps"], "epochs"),
    "max_time": "Ctrl-C or SIGTERM, and the same command again to resume",
    "accumulate_grad_batches": "recipe.images_per_update",
    **dict.fromkeys(["gradient_clip_val", "gradient_clip_algorithm"], "recipe.max_grad_norm"),
    **dict.fromkeys(["limit_val_batches", "overfit_batches", "fast_dev_run"], "data.limit"),
    "val_check_interval": "trainer.check_val_every_n_epoch",
    **dict.fromkeys(["strategy", "num_nodes", "sync_batchnorm"], "trainer.devices"),
    "logger": "logger",
    "callbacks": "callbacks=NAME, which reads conf/callbacks/NAME.yaml (see `openwater list callbacks`)",
    "default_root_dir": "output",
}
OWN_SETTINGS: dict[str, Any] = {
    "precision": "32-true",  # the step autocasts the network itself, and nothing else
    "num_sanity_val_steps": 0,
    "reload_dataloaders_every_n_epochs": 1,  # the number of windows changes during the warm-up
    "use_distributed_sampler": False,
    "enable_model_summary": False,
    "enable_checkpointing": True,
}
LIGHTNING_LOGGERS = ("lightning.pytorch", "lightning.fabric")


def check_trainer_keys(keys: Sequence[str]) -> None:
    valid = set(inspect.signature(Trainer).parameters)
    for key in keys:
        if key in REFUSED_KEYS:
            why = "it has a config group" if key in ("logger", "callbacks") else "the recipe owns it"
            raise OpenwaterError(f"trainer.{key} cannot be set, because {why}. Use {REFUSED_KEYS[key]}.")
        if key in {*OWN_SETTINGS, "enable_progress_bar", "plugins"} - {"precision"}:
            raise OpenwaterError(f"trainer.{key} cannot be set, because openwater relies on its own value.")
        if key not in valid:
            raise OpenwaterError(f"There is no key trainer.{key}. {suggest(key, valid - set(REFUSED_KEYS))}")


@dataclass(frozen=True)
class Training:
    module: DetectionModule
    data: DetectionData
    folder: Path
    trainer: dict[str, Any]  # Lightning's keys
    callbacks: dict[str, Any]  # the config of the user's, which each rank builds for itself


def device_count(trainer: dict[str, Any]) -> int:
    return len(trainer["devices"]) if isinstance(trainer["devices"], list) else int(trainer["devices"])


def check_work_for_each_device(recipe: Recipe, count: int) -> None:
    """Devices take whole batches. Splitting one would change its batch norms, and so the result."""
    batches = recipe.batches_per_update
    if count > batches:
        update = "one batch" if batches == 1 else f"{batches} batches"
        smaller = recipe.images_per_update // count
        other_way = (
            f", or share each update with batch_size={smaller}, which changes the result" if smaller else ""
        )
        raise OpenwaterError(
            f"An update of this recipe is {update}, so {count - batches} of the {count} devices would have "
            f"no work. Use jobs={count} instead, to train that many runs at once{other_way}."
        )


def fit(training: Training, relay: MetricsRelay, watchers: Sequence[Callback]) -> None:
    """Trains to the end, from any checkpoint in the folder. `relay` and `watchers` are the first rank's."""
    count = device_count(training.trainer)
    check_work_for_each_device(training.module.recipe, count)
    # Pickled by value: torch would otherwise give every rank the same memory for its weights.
    with distributed.ranks(
        count, partial(_fit_pickled, pickle.dumps(training) if count > 1 else b"")
    ) as rank:
        _fit_rank(training, rank, relay, watchers)


def _fit_pickled(pickled: bytes, rank: distributed.Rank) -> None:
    keep_freed_memory()
    training = pickle.loads(pickled)
    _fit_rank(training, rank, MetricsRelay(training.folder), ())


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """It gives advice on settings that are ours to choose."""
    levels = {logger: logger.level for logger in map(logging.getLogger, LIGHTNING_LOGGERS)}
    try:
        for logger in levels:
            logger.setLevel(logging.WARNING)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _fit_rank(
    training: Training, rank: distributed.Rank, relay: MetricsRelay, watchers: Sequence[Callback]
) -> None:
    # Lightning's handler waits for the end of a window, and then exits with status 0.
    on_sigterm = signal.getsignal(signal.SIGTERM)

    def keep_handler(*_: object) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)

    every, epochs = training.trainer["check_val_every_n_epoch"], training.module.recipe.epochs

    def choose_validation(trainer: Trainer, _: object) -> None:
        trainer.check_val_every_n_epoch = 1 if trainer.current_epoch + 1 == epochs else every

    deterministic = training.trainer.get("deterministic")
    keys: dict[str, Any] = {"benchmark": not deterministic} | training.trainer | OWN_SETTINGS
    checkpoint = training.folder / CHECKPOINT
    users = build_callbacks(training.callbacks)
    with _quiet_lightning(), deterministic_algorithms(deterministic):
        trainer = Trainer(
            **keys,
            max_epochs=epochs,
            default_root_dir=training.folder,
            strategy=distributed.SummedGradients() if rank.port else "auto",
            plugins=[rank, AtomicCheckpointIO(training.module.card, has_users_callbacks=bool(users))],
            logger=relay,
            enable_progress_bar=any(isinstance(callback, ProgressBar) for callback in users),
            callbacks=[
                LambdaCallback(on_train_start=keep_handler),
                LambdaCallback(on_train_epoch_start=choose_validation),
                LambdaCallback(on_validation_batch_end=lambda *_: distributed.check_ranks()),
                relay,
                *watchers,
                *users,
                SaveEveryEpoch(training.folder),  # last, to hold what the others have made of the epoch
            ],
        )
        trainer.fit(training.module, training.data, ckpt_path=checkpoint if checkpoint.exists() else None)
