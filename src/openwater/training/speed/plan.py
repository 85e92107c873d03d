"""How the batches of an update are stepped through. No plan changes their gradients beyond rounding."""

from collections.abc import Sequence
from dataclasses import dataclass

from openwater.data.batches import Batch
from openwater.models.detector import Detector, begin_epoch
from openwater.models.host_state import host_state
from openwater.training.gradients import Gradients
from openwater.training.speed.capture import CapturedStep, Recorder
from openwater.training.speed.compilation import CompiledStep
from openwater.training.speed.stacking import StackedStep, stack_batches, unstack_losses
from openwater.training.step import AnyStep, Losses, Step


@dataclass(frozen=True)
class StepPlan:
    precision: str = "fp32"
    cuda_graph: bool = False
    compile: bool = False
    batches_at_once: int = 1

    @property
    def speed_ups(self) -> dict[str, bool | int]:
        return {
            "cuda_graph": self.cuda_graph,
            "compile": self.compile,
            "batches_at_once": self.batches_at_once,
        }

    @property
    def is_plain(self) -> bool:
        return self == StepPlan(self.precision)

    def __str__(self) -> str:
        plain = StepPlan().speed_ups
        used = [f"{key}={value}".lower() for key, value in self.speed_ups.items() if value != plain[key]]
        return f"{' '.join(used) or 'plain'} in {self.precision}"


class WindowStep:
    """Adds up the gradients of an accumulation window's batches, and gives the losses of each.

    Only full stacks are run at once: every other size would need its own tuning, compiling and graph.
    """

    def __init__(self, detector: Detector, plan: StepPlan) -> None:
        self.detector, self.plan = detector, plan
        self.gradients = Gradients(detector, plan.precision)
        scale, count = self.gradients.loss_scale, plan.batches_at_once
        self.stacking = StackedStep(detector, plan.precision, count, scale) if count > 1 else None
        self.step: AnyStep = self.stacking or Step(detector, plan.precision, scale)
        if plan.compile:
            self.step = CompiledStep(self.step, dimensions=5 if self.stacking else 4)
        if plan.cuda_graph:
            self.step = CapturedStep(self.step, Recorder())
        self.knows_layers = False
        self.has_schedule = any(hasattr(module, "begin_epoch") for module in detector.modules())
        self.last_seen: dict[str, object] = {}

    def begin_epoch(self, epoch: int, epochs: int, freeze_backbone: bool) -> None:
        self.detector.train()
        self.detector.backbone.train(not freeze_backbone)
        begin_epoch(self.detector, epoch, epochs)
        if self.has_schedule:
            self.notice_changes()

    def notice_changes(self) -> None:
        """If anything of the model has been changed in Python, what was recorded no longer holds."""
        if self.plan.is_plain:
            return
        state = host_state(self.detector)
        if self.last_seen and state != self.last_seen:
            self.knows_layers = False
            if isinstance(self.step, CapturedStep):
                self.step.forget()
        self.last_seen = state

    def __call__(self, batches: Sequence[Batch]) -> list[Losses]:
        if not self.last_seen:
            self.notice_changes()
        self.gradients.attach()
        count = self.plan.batches_at_once
        losses: list[Losses] = []
        for start in range(0, len(batches), count):
            group = batches[start : start + count]
            is_full = [batch.images.shape for batch in group] == [group[0].images.shape] * count
            if self.stacking and is_full:
                if not self.knows_layers:
                    self.stacking.find_layers(group[0])
                    self.knows_layers = True
                losses += unstack_losses(self.step(stack_batches(group)))
            else:
                losses += map(self.step, group)
        return losses
