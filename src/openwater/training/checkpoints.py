"""Saving after each epoch. The checkpoint is the truth; the history and the best weights follow it."""

import io
import logging
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping
from lightning.pytorch.plugins import TorchCheckpointIO

from openwater.errors import OpenwaterError, check_format
from openwater.files import write_file
from openwater.inference.weights import BEST_WEIGHTS, ModelCard, save_weights
from openwater.outputs import RECORD
from openwater.training import distributed
from openwater.training.history import write_history, write_unless_locked
from openwater.training.module import DetectionModule

log = logging.getLogger(__name__)

FORMAT = 1
CHECKPOINT = "last.ckpt"
OTHER_CHECKPOINTS = "checkpoints"  # the folder for those that callbacks keep
FOR_RESUMING = "for resuming"  # as `storage_options`, it tells our own save from a callback's


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own save goes through the temporary folder, from which a move may be a copy."""

    def __init__(self, card: ModelCard, has_users_callbacks: bool) -> None:
        self.card, self.has_users_callbacks = card, has_users_callbacks

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if storage_options == FOR_RESUMING:
            self._write(checkpoint, path)
        elif "://" in str(path):
            super().save_checkpoint(checkpoint, path, storage_options)
        else:
            path = _outside_runs(path)
            self._write(checkpoint, path)
            state = checkpoint["state_dict"].items()
            average = {key.removeprefix("average."): one for key, one in state if key.startswith("average.")}
            write_unless_locked(partial(save_weights, _weights_beside(path), average, self.card))

    def _write(self, checkpoint: dict[str, Any], path: Path) -> None:
        buffer = io.BytesIO()  # torch would hide a full disk behind an error of its own
        torch.save(checkpoint | {"format": FORMAT}, buffer)
        if self.has_users_callbacks:
            _check_loadable(buffer)
        if not write_unless_locked(partial(write_file, path, buffer.getbuffer())):
            log.warning(f"{path} is open in another program, so it still holds an earlier epoch.")

    def remove_checkpoint(self, path: Any) -> None:
        if "://" in str(path):
            super().remove_checkpoint(path)
        else:
            _outside_runs(path).unlink(missing_ok=True)
            _weights_beside(_outside_runs(path)).unlink(missing_ok=True)

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


def checkpoint_folder(wanted: Path) -> Path:
    """Callbacks write nothing directly into a run's folder, where last.ckpt and the weights are ours."""
    return wanted / OTHER_CHECKPOINTS if (wanted / RECORD).exists() else wanted


def _outside_runs(path: str | Path) -> Path:
    path = Path(path)
    return checkpoint_folder(path.parent.resolve()) / path.name


def _weights_beside(checkpoint: Path) -> Path:
    return checkpoint.with_name(f"{checkpoint.name.removesuffix('.ckpt')}.safetensors")


def _check_loadable(buffer: io.BytesIO) -> None:
    """Now, and not when the run has to be resumed."""
    buffer.seek(0)
    if classes := torch.serialization.get_unsafe_globals_in_checkpoint(buffer):
        raise OpenwaterError(
            f"A callback's state holds {', '.join(sorted(classes))}, so the run could not be resumed. "
            "Have it store only tensors, Python's own numbers, text, lists and dicts."
        )


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # a damaged archive or pickle raises many kinds
        raise OpenwaterError(f"{path} is damaged. Delete it to train this run from the start.") from error
    check_format(path, checkpoint["format"], FORMAT)
    return checkpoint


class SaveEveryEpoch(Checkpoint):
    """Also stores that a callback has stopped the run, which Lightning would forget on resuming."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.saved_best = 0

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, DetectionModule)
        trainer.should_stop = bool(module.stop_reason)
        self._follow_checkpoint(trainer, module)  # a kill may have come between the checkpoint and these

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        trainer.fit_loop.min_epochs = trainer.current_epoch + 1  # a stop waits for the end of the epoch

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, DetectionModule)
        trainer.should_stop = any(distributed.gather(bool(trainer.should_stop)))
        if trainer.should_stop and trainer.current_epoch + 1 < module.recipe.epochs:
            module.stop_reason = _stop_reason(trainer)
            if not module.is_validated:
                module.validate_now(trainer.datamodule.val_dataloader())  # type: ignore[attr-defined]
        trainer.save_checkpoint(self.folder / CHECKPOINT, weights_only=False, storage_options=FOR_RESUMING)
        self._follow_checkpoint(trainer, module)

    def _follow_checkpoint(self, trainer: Trainer, module: DetectionModule) -> None:
        progress = module.progress
        if not trainer.is_global_zero or not progress.history:
            return
        write_history(self.folder, progress.history)
        if progress.best_epoch != self.saved_best:
            path = self.folder / BEST_WEIGHTS
            if write_unless_locked(partial(save_weights, path, progress.best_state, module.card)):
                self.saved_best = progress.best_epoch
            else:
                log.warning(f"{path} is open in another program, so it is not the best yet. Please close it.")


def _stop_reason(trainer: Trainer) -> str:
    for callback in trainer.early_stopping_callbacks:
        if isinstance(callback, EarlyStopping) and callback.stopping_reason_message:
            return callback.stopping_reason_message.removesuffix(" Signaling Trainer to stop.")
    return "A callback asked for it."
