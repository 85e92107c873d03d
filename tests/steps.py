"""Comparing a faster step with the plain one."""

import copy

import torch
from lightning.fabric.utilities import move_data_to_device
from support import detector

from openwater.training.speed.plan import StepPlan, WindowStep
from openwater.training.step import Step


def small_model(*overrides):
    """With drop-path in its neck."""
    parts = "model=yolov8n", "model.width=0.0625", "model.levels=[3,4]", "neck=pan_faster"
    return detector(*parts, *overrides).to(memory_format=torch.channels_last)


def state(model):
    gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
    return [tensor.clone() for tensor in (*model.buffers(), *gradients)]


def assert_like_plain(model, make_step, windows, tolerance=1e-3, precision="fp32", between=lambda _: None):
    """In losses, gradients, statistics and the random numbers left. Returns the step that was made.

    `make_step` gives a window's step, and `between` is called with it after each window.
    """
    outcomes, device = [], next(model.parameters()).device
    for own, make in ((copy.deepcopy(model), lambda own: OneByOne(own, precision)), (model, make_step)):
        torch.manual_seed(0)
        step, losses = make(own), []
        for window in windows:
            losses += step(move_data_to_device(window, device))
            between(step)
        gradient = torch.cat([p.grad.flatten() for p in own.parameters() if p.grad is not None])
        outcome = losses, dict(own.named_buffers()), torch.rand(4, device=device), gradient
        outcomes.append(move_data_to_device(outcome, "cpu"))
    (*expected, expected_gradient), (*actual, gradient) = outcomes
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance / 100)
    assert (gradient - expected_gradient).norm() < tolerance * expected_gradient.norm()
    return step


def stepping(**options):
    return lambda model: WindowStep(model, StepPlan(**options))


class OneByOne:
    """The reference: the plain step, with the gradients that autograd itself makes."""

    def __init__(self, model, precision):
        self.step = Step(model, precision)

    def __call__(self, batches):
        return [self.step(batch) for batch in batches]

    def begin_epoch(self, epoch, epochs, freeze_backbone):
        for module in self.step.detector.modules():
            if hasattr(module, "begin_epoch"):
                module.begin_epoch(epoch, epochs)


class Sine(torch.nn.Module):
    """A head with a smooth loss on whatever the neck gives."""

    def forward(self, x):
        return x

    def loss(self, outputs, targets):
        return {"sine": outputs.sin().mean()}
