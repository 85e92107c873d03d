"""Saving after each epoch. The checkpoint is the truth; the history and the best weights follow it."""

import io
import logging
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from openwater.errors import OpenwaterError, check_format
from openwater.files import write_file
from openwater.inference.weights import BEST_WEIGHTS, save_weights
from openwater.training.history import write_history, write_unless_locked
from openwater.training.module import DetectionModule

log = logging.getLogger(__name__)

FORMAT = 1
CHECKPOINT = "last.ckpt"


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own save goes through the temporary folder, from which a move may be a copy."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()  # torch would hide a full disk behind an error of its own
        torch.save(checkpoint | {"format": FORMAT}, buffer)
        if not write_unless_locked(partial(write_file, Path(path), buffer.getbuffer())):
            log.warning(f"{path} is open in another program, so it still holds an earlier epoch.")

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # a damaged archive or pickle raises many kinds
        raise OpenwaterError(f"{path} is damaged. Delete it to train this run from the start.") from error
    check_format(path, checkpoint["format"], FORMAT)
    return checkpoint


class SaveEveryEpoch(Checkpoint):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.saved_best = 0

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._follow_checkpoint(trainer, module)  # a kill may have come between the checkpoint and these

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        trainer.save_checkpoint(self.folder / CHECKPOINT, weights_only=False)
        self._follow_checkpoint(trainer, module)

    def _follow_checkpoint(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, DetectionModule)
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
