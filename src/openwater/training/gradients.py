"""An update's gradients, and the loss scaling that keeps them within fp16's range."""

import torch
from torch import nn

# The loss is a sum over the images, so its gradients are far larger than those that 2^16 usually suits.
FIRST_SCALE = 2.0**6
GROWTH_INTERVAL = 200  # updates without an overflow, after which the scale doubles
COLLAPSED_SCALE = 2.0**-8  # gradients that still overflow here are not finite at any scale


class Gradients:
    """Gives each trained parameter its gradient for good: a captured step writes to these very tensors.

    They are views of one buffer, which is summed across ranks, unscaled or zeroed in a single operation.
    """

    def __init__(self, model: nn.Module, precision: str) -> None:
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        sizes = [parameter.numel() for parameter in self.parameters]
        self.flat = self.parameters[0].new_zeros(sum(sizes))
        self.views = [
            values.as_strided(parameter.shape, torch.empty_like(parameter).stride())
            for parameter, values in zip(self.parameters, self.flat.split(sizes), strict=True)
        ]
        self.attach()
        self.loss_scale = self.flat.new_full((), FIRST_SCALE) if precision == "fp16" else None
        self.clean_updates = self.flat.new_zeros(())

    def attach(self) -> None:
        """Also before each update, since a callback may have called `zero_grad`, which drops them."""
        for parameter, view in zip(self.parameters, self.views, strict=True):
            if parameter.grad is not view:
                parameter.grad = view

    def unscale(self) -> None:
        """Gradients that overflowed become zero, and halve the scale. Nothing waits for the device."""
        if self.loss_scale is None:
            return
        is_finite = self.flat.isfinite().all()
        self.flat.copy_(torch.where(is_finite, self.flat / self.loss_scale, 0))
        self.clean_updates.add_(1).mul_(is_finite)
        grows = self.clean_updates >= GROWTH_INTERVAL
        self.loss_scale.mul_(torch.where(is_finite, 1.0 + grows, 0.5))
        self.clean_updates.mul_(~grows)

    def have_collapsed(self) -> bool:
        """Whether update after update has overflowed, so that nothing is being learnt."""
        return self.loss_scale is not None and bool(self.loss_scale <= COLLAPSED_SCALE)

    def state_dict(self) -> dict[str, float]:
        if self.loss_scale is None:
            return {}
        return {"scale": self.loss_scale.item(), "clean_updates": self.clean_updates.item()}

    def load_state_dict(self, state: dict[str, float]) -> None:
        """A run may have begun in another precision, or go on in one."""
        if state and self.loss_scale is not None:
            self.loss_scale.fill_(state["scale"])
            self.clean_updates.fill_(state["clean_updates"])
