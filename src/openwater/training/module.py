"""The LightningModule. It knows only "batch → named losses" and "images → detections"."""

import copy
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor

from openwater.boxes import Detections
from openwater.data.batches import EvaluationBatch
from openwater.data.index import Split
from openwater.errors import OpenwaterError
from openwater.evaluation.metrics import score
from openwater.inference.batched import detect_batch
from openwater.inference.weights import ModelCard
from openwater.models.detector import Detector, begin_epoch, channels_last, fuse
from openwater.training import distributed
from openwater.training.datamodule import Window
from openwater.training.ema import WeightAverage, floating_state
from openwater.training.history import training_values, validation_values
from openwater.training.recipe import Recipe
from openwater.training.speed.plan import StepPlan, WindowStep
from openwater.training.step import Losses

FINITE_CHECK_WINDOWS = 16  # looking at a loss waits for the device, so it is not done at every update
HISTORY_METRICS = ("AP", "AP50", "AP75", "APs")
HISTORY_PAPER_METRICS = ("P", "R", "mAP50", "mAP50_95")


class NonFiniteError(OpenwaterError):
    """Training has diverged, or has outgrown fp16."""


@dataclass
class Progress:
    """What a checkpoint holds beside the weights and the optimiser."""

    history: list[dict[str, float | None]] = field(default_factory=list)  # a row per finished epoch
    seconds: list[float] = field(default_factory=list)  # of each epoch; apart, so that histories compare
    best_epoch: int = 0
    best_fitness: float = -1.0
    best_state: dict[str, Tensor] = field(default_factory=dict)
    last_metrics: dict[str, Any] = field(default_factory=dict)


class DetectionModule(LightningModule):
    """One Lightning batch is one accumulation window, whose gradients the recipe sums or averages."""

    def __init__(
        self,
        detector: Detector,
        card: ModelCard,
        recipe: Recipe,
        val: Split,
        seed: int,
        plan: StepPlan,
        callbacks_change_it: bool = False,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.detector = channels_last(detector)
        self.average = copy.deepcopy(self.detector).eval().requires_grad_(False)
        self.card, self.recipe, self.val, self.seed, self.plan = card, recipe, val, seed, plan
        self.callbacks_change_it = callbacks_change_it
        self.progress = Progress()
        self.stored_loss_scaling: dict[str, float] = {}
        self.stop_reason: str | None = None  # once a callback has ended the run before its last epoch
        if recipe.freeze_backbone:
            self.detector.backbone.requires_grad_(False)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.recipe.optimizer(self.detector)

    def on_train_start(self) -> None:
        self.step = WindowStep(self.detector, self.plan)
        self.gradients = self.step.gradients
        self.gradients.load_state_dict(self.stored_loss_scaling)
        self.ema = WeightAverage(self.average, self.detector, self.recipe.ema_decay, self.recipe.ema_ramp)

    def on_train_epoch_start(self) -> None:
        entropy = np.random.SeedSequence([self.seed, self.current_epoch], spawn_key=[self.global_rank])
        torch.manual_seed(int(entropy.generate_state(1)[0]))
        self.step.begin_epoch(self.current_epoch, self.recipe.epochs, self.recipe.freeze_backbone)
        begin_epoch(self.average, self.current_epoch, self.recipe.epochs)
        self.losses: list[Losses] = []
        self.is_validated = False
        self.started = time.perf_counter()

    def training_step(self, window: Window, number: int) -> None:
        if self.callbacks_change_it:
            self.step.notice_changes()
        self.losses += self.step(window.batches)
        self.update(window)
        is_last = number + 1 == self.trainer.num_training_batches
        if is_last or (number + 1) % FINITE_CHECK_WINDOWS == 0:
            self.stop_unless_finite()
        if is_last:
            self.record_losses()

    def update(self, window: Window) -> None:
        optimizer: Any = self.optimizers()
        distributed.sum_across_ranks([self.gradients.flat])
        self.gradients.unscale()
        if self.recipe.average_loss:
            count = sum(len(batch.images) for batch in window.batches)
            images = torch.full((), float(count), device=self.device)
            distributed.sum_across_ranks([images])
            self.gradients.flat.div_(images)
        if self.recipe.max_grad_norm is not None:
            torch.nn.utils.clip_grad_norm_(self.gradients.parameters, self.recipe.max_grad_norm)
        self.recipe.set_rates(optimizer, self.current_epoch, window.last_batch, window.batches_in_epoch)
        optimizer.step()
        self.gradients.flat.zero_()
        self.ema.update(self.global_step)

    def stop_unless_finite(self) -> None:
        values = [loss for losses in self.losses for loss in losses.values()]
        is_finite = torch.stack([*values, torch.nn.utils.get_total_norm(self.ema.current)]).isfinite().all()
        if not all(distributed.gather(bool(is_finite) and not self.gradients.have_collapsed())):
            kept = (
                f"last.ckpt still holds epoch {self.current_epoch}"
                if self.current_epoch
                else "Nothing was saved"
            )
            raise NonFiniteError(
                f"The loss or the weights became non-finite in epoch {self.current_epoch + 1}, "
                f"so training stopped. {kept}. Try a lower recipe.lr, or trainer.precision=32."
            )

    def record_losses(self) -> None:
        """Begins the epoch's row of the history. Every rank has the same, so callbacks decide alike."""
        self.progress.seconds.append(time.perf_counter() - self.started)
        own = [torch.stack(list(losses.values())) for losses in self.losses]
        shares = distributed.gather(torch.stack(own).tolist() if own else [])
        names = distributed.gather(list(self.losses[0]) if own else [])[0]
        means = np.mean([row for share in shares for row in share], 0).tolist()
        row: dict[str, float | None] = {
            "epoch": self.current_epoch + 1,
            "lr": self.trainer.optimizers[0].param_groups[-1]["lr"],
        }
        row |= {f"loss_{name}": mean for name, mean in zip(names, means, strict=True)}
        row |= dict.fromkeys([*HISTORY_METRICS, *(f"paper_{name}" for name in HISTORY_PAPER_METRICS)])
        self.progress.history.append(row)
        self.log_epoch(training_values(row))

    def log_epoch(self, values: dict[str, float]) -> None:
        self.log_dict(values, on_step=False, on_epoch=True, batch_size=1)

    def on_validation_model_zero_grad(self) -> None:
        """Lightning would free the gradients, which the update and a captured step hold on to."""

    def on_validation_start(self) -> None:
        distributed.copy_from_first_rank(floating_state(self.average))  # batch-norm statistics differ by rank
        self.validated = (fuse(self.average),)  # in a tuple, to keep it out of the checkpoint
        self.found: dict[int, Detections] = {}

    def validation_step(self, batch: EvaluationBatch, number: int) -> None:
        self.found |= detect_batch(self.validated[0], batch, self.card)
        # Not in `on_validation_epoch_end`, where callbacks come first and would see the epoch before.
        if number + 1 == self.trainer.num_val_batches[0]:
            self.record_metrics()

    def validate_now(self, batches: Iterable[EvaluationBatch]) -> None:
        """For an epoch that turns out to be the last only once Lightning has passed over its validation."""
        with torch.no_grad():
            self.on_validation_start()
        for batch in batches:
            self.found |= detect_batch(self.validated[0], batch, self.card)
        self.record_metrics()

    def record_metrics(self) -> None:
        """Completes the epoch's row, and keeps the weights if they are the best so far."""
        found = {index: one for share in distributed.gather(self.found) for index, one in share.items()}
        detections = [found[index] for index in range(len(self.val.frames))]
        metrics = score(self.val, detections, self.card.detection_cap)
        progress, row = self.progress, self.progress.history[-1]
        row |= {name: metrics.get(name) for name in HISTORY_METRICS}
        row |= {f"paper_{name}": metrics["paper"].get(name) for name in HISTORY_PAPER_METRICS}
        progress.last_metrics, self.is_validated = metrics, True
        fitness = 0.1 * (row["paper_mAP50"] or 0) + 0.9 * (row["paper_mAP50_95"] or 0)
        if fitness >= progress.best_fitness:
            progress.best_epoch, progress.best_fitness = len(progress.history), fitness
            progress.best_state = {
                name: value.cpu().clone() for name, value in self.average.state_dict().items()
            }
        # With the losses again, for callbacks that decide as validation ends.
        self.log_epoch(training_values(row) | validation_values(metrics))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = asdict(self.progress)
        checkpoint["loss_scaling"] = self.gradients.state_dict()
        if self.stop_reason:
            checkpoint["stop_reason"] = self.stop_reason

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.progress = Progress(**checkpoint["progress"])
        self.stored_loss_scaling = checkpoint.get("loss_scaling", {})
        self.stop_reason = checkpoint.get("stop_reason")
