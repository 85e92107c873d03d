"""What a run shows while it trains: its size and speed, and its progress."""

import logging
import time
from datetime import timedelta
from typing import Any

from lightning import Callback, LightningModule, Trainer
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from openwater.console import console, shows_bars
from openwater.evaluation.profiling import measure_size, measure_speed
from openwater.hardware import has_device_to_itself
from openwater.training.datamodule import Window
from openwater.training.module import DetectionModule

log = logging.getLogger(__name__)


class Profile(Callback):
    """Parameters and FLOPs before training, and FPS after it if nothing else is using the device."""

    def __init__(self, module: DetectionModule) -> None:
        self.module = module
        self.figures: dict[str, Any] = {"fps": None, "ms_per_image": None}

    def on_fit_start(self, trainer: Trainer, _: LightningModule) -> None:
        self.figures |= measure_size(self.module.average, self.module.card.image_size)
        log.info("{params:,} parameters, {gflops:.2f} GFLOPs at {image_size} px".format(**self.figures))

    def on_fit_end(self, trainer: Trainer, _: LightningModule) -> None:
        device = trainer.strategy.root_device
        if trainer.world_size == 1 and has_device_to_itself(device):
            self.figures |= measure_speed(self.module.average, self.module.card.image_size, device)


class ProgressDisplay(Callback):
    """A line for each epoch and, in a terminal, a bar with the time that the whole run has left."""

    def __init__(self, module: DetectionModule, images: int, prefix: str = "") -> None:
        """With a `prefix`, as when jobs share the terminal, there is no bar."""
        self.module, self.images, self.prefix = module, images, prefix
        columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
        self.bar = Progress(
            *columns,
            TextColumn("left"),
            console=console,
            transient=True,
            speed_estimate_period=600,
            disable=bool(prefix) or not shows_bars(),
        )

    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        self.first_epoch, self.started = trainer.current_epoch, time.perf_counter()
        self.task = self.bar.add_task("Training", total=self.module.recipe.epochs, completed=self.first_epoch)
        if not self.bar.disable and not trainer.progress_bar_callback:
            self.bar.start()

    def on_train_batch_end(
        self, trainer: Trainer, _: LightningModule, outputs: Any, window: Window, number: int
    ) -> None:
        self.bar.update(
            self.task, completed=trainer.current_epoch + (window.last_batch + 1) / window.batches_in_epoch
        )

    def on_train_epoch_start(self, trainer: Trainer, _: LightningModule) -> None:
        if trainer.current_epoch > self.first_epoch:
            self.show_saved_epoch()

    def show_saved_epoch(self) -> None:
        """`on_train_epoch_end` comes before the checkpoint, and an epoch that is shown should be safe."""
        progress, epochs = self.module.progress, self.module.recipe.epochs
        row, done = progress.history[-1], len(progress.history)
        remaining = 0 if self.module.stop_reason else epochs - done
        left = (time.perf_counter() - self.started) / (done - self.first_epoch) * remaining
        cells = [f"{self.prefix}epoch {done}/{epochs}"]
        cells += [
            f"{name.removeprefix('loss_')} {value:.3f}"
            for name, value in row.items()
            if name.startswith("loss_")
        ]
        cells += [f"{name} {row[name]:.3f}" for name in ("AP", "AP50") if row[name] is not None]
        cells += [
            f"{self.images / progress.seconds[-1]:.1f} images/s",
            f"{timedelta(seconds=round(left))} left",
        ]
        log.info("  ".join(cells))

    def on_train_end(self, trainer: Trainer, _: LightningModule) -> None:
        self.show_saved_epoch()
        self.bar.live.stop()

    def on_exception(self, trainer: Trainer, _: LightningModule, exception: BaseException) -> None:
        self.bar.live.stop()
