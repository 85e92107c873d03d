"""What the trial lets through, and what it stops."""

import pytest
import torch
from trials import examiner, with_part

from openwater.training.gradients import Gradients
from openwater.training.speed.plan import StepPlan

GRAPH = StepPlan("bf16", cuda_graph=True)


def fault(folder, part, plan):
    return examiner(folder, with_part(part), device="cuda:0").examine(plan).fault


@pytest.mark.parametrize(
    ("part", "reason"),
    [
        ("PythonCounter", "calls changes in Python"),
        ("OwnGenerator", "random changes in Python"),
        ("ReadsFromDevice", "waits for the device"),
        ("WrongGradientInGraph", "it changes the gradient of backbone"),
    ],
)
def test_a_graph_that_would_differ_is_refused(tmp_path, part, reason):
    assert reason in fault(tmp_path, part, GRAPH)


def test_a_counter_in_a_buffer_is_replayed(tmp_path):
    assert fault(tmp_path, "BufferCounter", GRAPH) is None


def test_scaling_the_loss_never_waits_for_the_device():
    gradients = Gradients(torch.nn.Linear(2, 2).cuda(), "fp16")
    gradients.flat.fill_(64)
    torch.cuda.set_sync_debug_mode("error")
    try:
        gradients.unscale()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert gradients.flat.tolist() == [1] * 6


@pytest.mark.slow
def test_a_compiled_graph_of_stacks_passes(tmp_path):
    assert fault(tmp_path, "Block", StepPlan("bf16", True, True, 2)) is None
