import copy
import shutil

import pytest
import torch
from lightning.fabric.utilities import move_data_to_device
from support import detector, random_batch

from openwater.training.capture import CapturedStep, leaving_no_trace
from openwater.training.step import Step

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


def state(model):
    return [tensor.clone() for tensor in (*model.buffers(), *(p.grad for p in model.parameters()))]


def test_warming_up_leaves_no_trace():
    model = detector("model=mfef", "model.width=0.125")
    step = Step(model, "fp32")
    step(random_batch())
    before, random_state, addresses = (
        state(model),
        torch.get_rng_state(),
        [p.grad.data_ptr() for p in model.parameters()],
    )
    with leaving_no_trace(model):
        step(random_batch(seed=1))
    torch.testing.assert_close(state(model), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert [p.grad.data_ptr() for p in model.parameters()] == addresses


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_a_compiled_step_gives_the_plain_steps_gradients_and_statistics():
    plain = detector("model=yolov8n", "model.width=0.125", "model.levels=[4]", "neck=pan_faster")
    compiled = copy.deepcopy(plain)
    for step in (Step(plain, "fp32"), Step(compiled, "fp32", compile_network=True)):
        torch.manual_seed(0)
        for count in (8, 3):
            step(random_batch(count, 128))
    torch.testing.assert_close(state(compiled), state(plain), rtol=1e-2, atol=1e-2)


@needs_gpu
@pytest.mark.parametrize("model", ["yolo11n", "mfef", "dflm"])
def test_a_captured_step_gives_the_plain_steps_gradients_and_statistics(model):
    plain = detector(f"model={model}").to("cuda", memory_format=torch.channels_last)
    captured = copy.deepcopy(plain)
    batches = [
        random_batch(4, 256),
        random_batch(4, 256, seed=1),
        random_batch(4, 256, objects=40),
        random_batch(1, 256),
    ]
    steps = Step(plain, "fp32"), CapturedStep(Step(captured, "fp32"))
    for step in steps:
        torch.manual_seed(0)
        for batch in batches:
            step(move_data_to_device(batch, "cuda"))
    assert len(steps[1].recordings) == 3
    torch.testing.assert_close(state(captured), state(plain), rtol=1e-2, atol=1e-2)


@needs_gpu
def test_a_part_that_reads_from_the_device_trains_eagerly():
    model = detector().cuda()
    model.neck.register_forward_hook(lambda module, inputs, outputs: print(outputs[3].sum().item()))
    step = CapturedStep(Step(model, "fp32"))
    assert step(move_data_to_device(random_batch(), "cuda"))["class"].isfinite()
    assert not step.recordings
