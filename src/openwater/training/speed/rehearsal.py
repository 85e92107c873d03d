"""A few updates that meet all that a run will, and the comparison of two ways of taking them."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from openwater.boxes import Targets
from openwater.data.batches import Batch, EvaluationBatch, TrainingBatches, collate
from openwater.data.samples import Sample
from openwater.errors import OpenwaterError
from openwater.inference.batched import detect_batch
from openwater.inference.weights import ModelCard
from openwater.models.detector import Detector, channels_last, fuse
from openwater.training.speed.plan import StepPlan, WindowStep

Results = dict[str, Tensor]  # the losses, and each gradient and buffer, after every update

GRADIENT = "the gradient of "
NUDGE = 0.02  # of each weight, at every update
JITTER = 2.0**-10  # enough for everything after it to be rounded differently
SLACK = 4  # times the distance between plain runs
MOST_JITTERED_RUNS = 4
CLASS_BIAS = -3.0
BF16_NOISE = 0.08  # in a typical gradient. fp16 may stray as far from fp32
TINY = 1e-30
MOST_NOISE = 0.2  # of a typical gradient. Beyond it, a wrong one would pass too


@dataclass(frozen=True)
class Script:
    """The updates of two epochs, with a validation between them."""

    first_epoch: list[list[Batch]]
    validation: EvaluationBatch
    last_epoch: list[list[Batch]]
    card: ModelCard
    epochs: int
    freeze_backbone: bool


def write_windows(data: TrainingBatches, batch_size: int, window: int) -> list[list[list[Batch]]]:
    """Windows of `window` of the job's own batches for two epochs. Each ends with a short batch."""
    count = len(data.samples)
    size = min(batch_size, count)
    samples = [data.sample(*divmod(number, count)) for number in range((window + 3) * size)]
    groups = [samples[start : start + size] for start in range(0, len(samples), size)]
    full = [collate(group) for group in groups]
    short = [collate(group[: count % size or max(size - 1, 1)]) for group in groups[:2]]
    crowd = _crowded(groups[0], full)
    return [
        [full[:window], [*full[2 : window + 1], crowd], [full[-1], short[0]]],
        [full[3:], [full[1], short[1]]],
    ]


def _crowded(samples: Sequence[Sample], others: Sequence[Batch]) -> Batch:
    """With one object more than the other batches have slots for, and a larger footprint."""
    (image, boxes, labels), side = samples[0], samples[0].image.shape[0]
    extra = max(batch.targets.labels.shape[1] for batch in others) + 1 - len(labels)
    corners = np.random.default_rng(0).uniform(0, side * 0.8, (extra, 2))
    boxes = np.vstack([boxes, np.hstack([corners, corners + max(side / 40, 10)])])
    images, targets = collate([Sample(image, boxes, np.pad(labels, (0, extra))), *samples[1:]])
    footprint = max(targets.footprint, 4 * min(batch.targets.footprint for batch in others))
    return Batch(images, targets._replace(footprint=footprint))


def on_device(batches: Sequence[Batch], device: torch.device) -> list[Batch]:
    return [
        Batch(images.to(device), Targets(boxes.to(device), labels.to(device), footprint))
        for images, (boxes, labels, footprint) in batches
    ]


def start_step(detector: Detector, script: Script, plan: StepPlan, device: torch.device) -> WindowStep:
    """On a copy of the detector, as a run would begin."""
    model = copy.deepcopy(detector)
    if script.freeze_backbone:
        model.backbone.requires_grad_(False)
    condition_weights(model)
    step = WindowStep(channels_last(model.to(device)), plan)
    step.begin_epoch(0, script.epochs, script.freeze_backbone)
    return step


@torch.no_grad()
def condition_weights(model: Detector) -> None:
    """Weights at which gradients can be compared. At its first ones, bf16 alone changes them by 100%.

    Norms that keep the activations nearly linear do not amplify rounding. With scores well above their prior,
    the loss depends little on ties in the assignment. A zero weight would hide the branch behind it.
    """
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        if parameter.requires_grad and parameter.abs().max() < 0.01:
            parameter.uniform_(-0.1, 0.1, generator=generator)
    for layer in model.modules():
        if isinstance(layer, _BatchNorm) and layer.affine and layer.weight.requires_grad:
            layer.weight.fill_(0.5)
            layer.bias.fill_(1.0)
            layer.eps = 0.02  # for norms that see only one value of each image
    for parameter in model.head.class_parameters():
        if parameter.ndim == 1:
            parameter.fill_(CLASS_BIAS)


def jitter_weights(step: WindowStep, seed: int) -> None:
    """Changes the rounding of both passes, as other kernels would."""
    _move_weights(step.detector, JITTER, seed=1000 + seed)


def jitter_loss(step: WindowStep, seed: int) -> None:
    """Changes that of the backward pass alone, as padding the targets does."""
    loss, factor = step.detector.head.loss, 1 + seed * JITTER
    vars(step.detector.head)["loss"] = lambda *inputs: {
        name: factor * term for name, term in loss(*inputs).items()
    }


def rehearse(step: WindowStep, script: Script) -> Results:
    """Every rehearsal updates the weights alike. Following the gradients would make rounding snowball."""
    model, device = step.detector, step.gradients.flat.device
    torch.manual_seed(0)
    updates: list[Results] = []

    def train(windows: list[list[Batch]]) -> None:
        for window in windows:
            updates.append(_take_update(step, on_device(window, device)))
            _move_weights(model, NUDGE, seed=len(updates))

    train(script.first_epoch)
    detect_batch(fuse(model), script.validation, script.card)
    step.begin_epoch(script.epochs - 1, script.epochs, script.freeze_backbone)
    train(script.last_epoch)
    names = dict.fromkeys(name for update in updates for name in update)
    results = {name: torch.cat([update[name] for update in updates if name in update]) for name in names}
    return results | {"the random numbers drawn": torch.rand(4, device=device).cpu()}


def _take_update(step: WindowStep, batches: list[Batch]) -> Results:
    gradients, model = step.gradients, step.detector
    losses = step(batches)
    gradients.unscale()
    results = {f"the {name} loss": torch.stack([one[name] for one in losses]) for name in losses[0]}
    results |= {name: buffer for name, buffer in model.named_buffers() if buffer.numel()}
    for name, parameter in model.named_parameters():
        if parameter.grad is not None:
            results[GRADIENT + name] = parameter.grad
    # In one download, since each would wait for its turn on a GPU that other jobs share.
    values = torch.cat([value.detach().float().flatten() for value in results.values()]).cpu()
    gradients.flat.zero_()
    return dict(zip(results, values.split([value.numel() for value in results.values()]), strict=True))


@torch.no_grad()
def _move_weights(model: Detector, share: float, seed: int) -> None:
    """In place, as an optimiser does, and each by a random `share` of itself."""
    parameters = list(model.parameters())
    sizes = [parameter.numel() for parameter in parameters]
    factors = 1 + share * torch.randn(sum(sizes), generator=torch.Generator().manual_seed(seed))
    for parameter, own in zip(parameters, factors.to(parameters[0].device).split(sizes), strict=True):
        parameter.mul_(own.view(parameter.shape))


class Tolerance:
    """How far each result may lie from the plain step's, going by plain runs that round differently."""

    def __init__(self, plain: Results, rehearse_jittered: Callable[[int], Results]) -> None:
        self.plain, self.rehearse_jittered = plain, rehearse_jittered
        self.sizes = {name: _distance(values, 0) for name, values in plain.items()}
        self.noise = dict.fromkeys(plain, 0.0)
        self.jittered_runs = 0

    def check(self, results: Results, least_noise: float = 0.0) -> None:
        """Rounding can tip a tie in the assignment, so further plain runs get to show the same."""
        while not self.jittered_runs or (
            self._worst(results, least_noise) and self.jittered_runs < MOST_JITTERED_RUNS
        ):
            self.jittered_runs += 1
            jittered = self.rehearse_jittered(self.jittered_runs)
            for name, values in self.plain.items():
                self.noise[name] = max(_distance(values, jittered[name]), self.noise[name])
        if not (typical := self._typical_noise()) <= MOST_NOISE:
            raise OpenwaterError(f"rounding alone changes gradients by {typical:.0%}, too much to check them")
        if worst := self._worst(results, least_noise):
            share = _distance(self.plain[worst], results[worst]) / max(self.sizes[worst], TINY)
            raise OpenwaterError(f"it changes {worst} by {share:.0%}")

    def _typical_noise(self) -> float:
        gradients = [name for name in self.plain if name.startswith(GRADIENT) and self.sizes[name]]
        return median(self.noise[name] / self.sizes[name] for name in gradients) if gradients else math.nan

    def _worst(self, results: Results, least_noise: float) -> str | None:
        """The result that is furthest beyond its limit, if any is."""
        typical, excesses = max(self._typical_noise(), least_noise), {}
        negligible = JITTER * median(size for name, size in self.sizes.items() if name.startswith(GRADIENT))
        for name, values in self.plain.items():
            # Two runs can agree by chance, the more so on few numbers.
            size = self.sizes[name]
            least = max(typical * size, negligible) if name.startswith(GRADIENT) else JITTER * size
            limit = SLACK * (1 + 10 / len(values)) * max(self.noise[name], least)
            if not (distance := _distance(values, results[name])) <= limit:
                excesses[name] = distance / max(limit, TINY)
        return max(excesses, key=excesses.__getitem__, default=None)


def _distance(values: Tensor, other: Tensor | float) -> float:
    return float((values.double() - other).norm())
