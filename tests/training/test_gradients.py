"""Loss scaling, against torch's own GradScaler."""

import torch
from steps import small_model, stepping
from support import random_batch

from openwater.training import gradients
from openwater.training.gradients import FIRST_SCALE, Gradients


def test_the_scale_and_the_gradients_follow_torchs(monkeypatch):
    monkeypatch.setattr(gradients, "GROWTH_INTERVAL", 3)
    our_layer, their_layer = torch.nn.Linear(3, 1, bias=False), torch.nn.Linear(3, 1, bias=False)
    ours, optimizer = Gradients(our_layer, "fp16"), torch.optim.SGD(their_layer.parameters(), lr=0)
    theirs = torch.amp.GradScaler("cpu", FIRST_SCALE, growth_interval=3)
    for overflows in (torch.rand(60) < 0.25).tolist():
        x = torch.randn(3) * torch.tensor([1, 1, torch.inf if overflows else 1])
        (our_layer(x) * ours.loss_scale).backward()
        ours.unscale()
        theirs.scale(their_layer(x)).backward()
        theirs.step(optimizer)
        theirs.update()
        assert ours.loss_scale == theirs.get_scale()
        assert torch.equal(our_layer.weight.grad, torch.zeros(1, 3) if overflows else their_layer.weight.grad)
        ours.flat.zero_()
        optimizer.zero_grad()


def test_gradients_that_always_overflow_are_noticed():
    always = Gradients(torch.nn.Linear(1, 1), "fp16")
    assert not always.have_collapsed()
    for _ in range(16):
        always.flat.fill_(torch.nan)
        always.unscale()
    assert always.have_collapsed()


def test_gradients_that_a_callback_has_dropped_come_back():
    step = stepping()(small_model())
    step.detector.zero_grad()
    step([random_batch()])
    assert step.gradients.flat.any()
    step.gradients.flat.zero_()
    assert not any(parameter.grad.any() for parameter in step.detector.parameters())
