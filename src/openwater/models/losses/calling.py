"""How a head calls a loss that the user chose, and the check that the loss keeps to those terms.

Shapes are static, so a loss is given more places than count: padding, background and ignore regions. It gets
the mask by naming it as an argument. One that mixes places without it would learn from them, and is refused.
"""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from openwater.boxes import around
from openwater.errors import OpenwaterError
from openwater.signatures import signature

Loss = Callable[..., Tensor]
OPTIONAL_ARGUMENTS = {"box_loss": ("is_positive", "weights"), "class_loss": ("is_counted",)}  # the mask first
PROBE_SHAPE = (2, 6, 5)
PROBE_CALLS = 3  # a running mean may be read before it is updated


def weighted_box_losses(
    loss: Loss, predicted: Tensor, target: Tensor, is_positive: Tensor, weights: Tensor
) -> Tensor:
    """Of boxes (…, 4). `weights` are 0 except at positives, and a loss that takes them applies them."""
    wanted = _named_arguments(loss, "box_loss", is_positive, weights)
    losses = check_shape(loss(predicted, target, **wanted), weights.shape, "box_loss", "pair of boxes")
    return (is_positive if "weights" in wanted else weights) * losses


def counted_class_losses(loss: Loss, logits: Tensor, targets: Tensor, is_counted: Tensor) -> Tensor:
    """Of logits and targets (…, K), summed over the classes, and 0 where `is_counted` (…) does not hold."""
    wanted = _named_arguments(loss, "class_loss", is_counted[..., None].expand_as(logits))
    losses = check_shape(loss(logits, targets, **wanted), logits.shape, "class_loss", "logit")
    return losses.sum(-1) * is_counted


def check_shape(losses: Any, shape: torch.Size, key: str, each: str) -> Tensor:
    """Broadcasting would take a mean, or an extra dimension, without complaint."""
    if not isinstance(losses, Tensor) or losses.shape != shape:
        found = f"the shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else type(losses).__name__
        raise OpenwaterError(
            f"head.{key} must return one loss for each {each}, here in the shape {tuple(shape)}, "
            f"and returned {found}. Leave out any mean or sum: the head weighs and averages the losses."
        )
    return losses


def _named_arguments(loss: Loss, key: str, *values: Tensor) -> dict[str, Tensor]:
    """Those of the optional arguments that the loss names after its first two."""
    offered = dict(zip(OPTIONAL_ARGUMENTS[key], values, strict=True))
    declared = _signature(loss)
    wanted = {name: offered[name] for name in list(declared.parameters)[2:] if name in offered}
    try:
        declared.bind(None, None, **wanted)
    except TypeError as error:
        raise OpenwaterError(
            f"head.{key} is called with two tensors, and with {' and '.join(offered)} if it has an argument "
            f"of that name. Its arguments are ({', '.join(declared.parameters)})."
        ) from error
    return wanted


def _signature(loss: Loss) -> inspect.Signature:
    return signature(loss.forward if isinstance(loss, nn.Module) else loss)


def check_box_loss(loss: Loss) -> None:
    def inputs(shape: tuple[int, ...], error: float) -> list[Tensor]:
        middles, sides = 200 * torch.rand(*shape, 2), 4 * 16 ** torch.rand(*shape, 2)
        shift, growth = error * torch.randn(2, *shape, 2)
        return [around(middles + shift * sides, sides * growth.exp()), around(middles, sides)]

    def call(own: Loss, predicted: Tensor, target: Tensor, is_positive: Tensor) -> Tensor:
        return weighted_box_losses(own, predicted, target, is_positive, 0.5 * is_positive)

    _check_unused_places(loss, "box_loss", inputs, call)


def check_class_loss(loss: Loss, num_classes: int) -> None:
    def inputs(shape: tuple[int, ...], error: float) -> list[Tensor]:
        targets = torch.rand(*shape, num_classes) * (torch.rand(*shape, num_classes) < 2 * error)
        return [4 * error * torch.randn_like(targets) - 2, targets]

    _check_unused_places(loss, "class_loss", inputs, counted_class_losses)


def _check_unused_places(
    loss: Loss, key: str, inputs: Callable[[tuple[int, ...], float], list[Tensor]], call: Loss
) -> None:
    """Gives copies of the loss the same real places among other unused ones, and among more of them."""
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        mask, real = torch.rand(PROBE_SHAPE) < 0.3, inputs(PROBE_SHAPE, 0.2)

        def among_others(shape: tuple[int, ...], error: float) -> list[Tensor]:
            corner = tuple(map(slice, PROBE_SHAPE))
            tensors = [*inputs(shape, error), torch.zeros(shape, dtype=torch.bool)]
            for tensor, values in zip(tensors, [*real, mask], strict=True):
                tensor[corner][mask] = values[mask]
            return tensors

        near, far = among_others(PROBE_SHAPE, 0.01), among_others(PROBE_SHAPE, 1)
        longer = among_others((2, 24, 5), 0.2)
        outcome = partial(_outcome, loss, key, call)
        expected = outcome(*near)
        if _agree(outcome(*near), expected, 0):
            # Only another shape may round differently. A slow running mean moves by little more than that.
            is_sound = _agree(outcome(*far), expected, 0) and _agree(outcome(*longer), expected, 1e-4)
        else:  # its copies share state, such as a class attribute, so nothing can be compared
            is_sound = any(name in _signature(loss).parameters for name in OPTIONAL_ARGUMENTS[key])
    if not is_sound:
        raise OpenwaterError(
            f"head.{key} would be misled by padding. Its result depends on other places in the batch or on "
            "earlier calls, as with a mean or a running mean, and many places are unused. Give its forward "
            f"the argument {OPTIONAL_ARGUMENTS[key][0]}, and take every statistic only where that is true."
        )


def _outcome(loss: Loss, key: str, call: Loss, first: Tensor, second: Tensor, mask: Tensor) -> list[Tensor]:
    """A fresh copy's losses and gradients at the real places, and the numbers that it is left with."""
    loss, found = copy.deepcopy(loss), []
    torch.default_generator.manual_seed(0)
    for _ in range(PROBE_CALLS):
        leaf = first.clone().requires_grad_()
        losses = call(loss, leaf.clone(), second.clone(), mask)
        if not losses.requires_grad:
            raise OpenwaterError(f"head.{key} has no gradient, so it would teach the model nothing.")
        found += [losses.detach()[mask], torch.autograd.grad(losses.sum(), leaf)[0][mask]]
    for module in loss.modules() if isinstance(loss, nn.Module) else ():
        kept = [*module.buffers(recurse=False), *vars(module).values()]
        numbers = [torch.as_tensor(value) for value in kept if isinstance(value, Tensor | float)]
        found += [one for one in numbers if one.shape[: mask.ndim] != mask.shape]  # not a value per place
    return found


def _agree(found: list[Tensor], expected: list[Tensor], tolerance: float) -> bool:
    return len(found) == len(expected) and all(
        a.shape == b.shape and torch.allclose(a, b, tolerance, tolerance / 100, equal_nan=True)
        for a, b in zip(found, expected, strict=True)
    )
