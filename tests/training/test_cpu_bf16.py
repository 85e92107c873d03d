import shutil
from functools import partial

import pytest
import torch
from steps import Sine
from support import detector, random_batch
from torch import nn
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.checkpoint import checkpoint

from openwater.models.detector import Detector, channels_last
from openwater.training.cpu_bf16 import FAULTY_KERNELS
from openwater.training.speed.plan import StepPlan, WindowStep
from openwater.training.step import Step


def litter_before_backward(module, inputs):
    """Leaves NaN in freed memory, where a kernel that skips part of its result would show it."""

    def litter(gradient):
        freed = [torch.full((2**power,), torch.nan) for power in range(6, 19) for _ in range(3)]
        freed.clear()

    if inputs[0].requires_grad:
        inputs[0].register_hook(litter)


class Functional(nn.Module):
    """A user's layer, whose type says nothing of what it computes."""

    def __init__(self, function, *shape):
        super().__init__()
        self.function, self.weight = function, nn.Parameter(torch.randn(shape) / 3)

    def forward(self, x):
        return self.function(x, self.weight)


def dilated(x, weight):
    return F.conv2d(x, weight, None, 1, 2, 2, 32)


def scripted():
    source = "def dilated(x, weight): return torch.conv2d(x, weight, None, [1, 1], [2, 2], [2, 2], 32)\n"
    return Functional(torch.jit.CompilationUnit(source).dilated, 32, 1, 3, 3)


REPEATS = torch.arange(4).repeat(2000)
LAYERS = {  # each with the width of its input
    "narrower than stride 2": (1, lambda: nn.Conv2d(32, 32, 3, 2, 1)),
    "narrower than stride 4": (2, lambda: nn.Conv2d(32, 32, 3, 4, 1)),
    "as wide as the stride": (2, lambda: nn.Conv2d(32, 32, 3, 2, 1)),
    "narrow and transposed": (1, lambda: nn.ConvTranspose2d(32, 32, 3, 2, 1)),
    "narrow in one dimension": (
        1,
        lambda: Functional(lambda x, w: F.conv1d(x.mean(2), w, None, 2, 1), 32, 32, 3),
    ),
    "dilated depthwise": (40, lambda: nn.Conv2d(32, 32, 3, 1, 2, 2, groups=32)),
    "dilated strip": (40, lambda: nn.Conv2d(32, 32, (1, 5), 1, "same", 2, groups=32)),
    "functional": (40, lambda: Functional(dilated, 32, 1, 3, 3)),
    "checkpointed": (40, lambda: Functional(partial(checkpoint, dilated, use_reentrant=False), 32, 1, 3, 3)),
    "scripted": (40, scripted),
    "layer norm": (64, lambda: nn.LayerNorm(64)),
    "functional layer norm": (64, lambda: Functional(lambda x, w: F.layer_norm(x, [64], None, w), 64)),
    "enlarging pool": (1, lambda: Functional(lambda x, w: F.adaptive_avg_pool2d(w.to(x.dtype), 64), 2, 2, 2)),
    "repeated index": (1, lambda: Functional(lambda x, w: w.to(x.dtype)[REPEATS], 4, 8)),
    "repeated embedding": (1, lambda: Functional(lambda x, w: F.embedding(REPEATS, w.to(x.dtype)), 4, 8)),
}


def model_around(name):
    torch.manual_seed(0)
    width, make_layer = LAYERS[name]
    first = nn.Sequential(nn.AdaptiveAvgPool2d((40, width)), nn.Conv2d(3, 32, 1))
    return channels_last(Detector(first, Neck(make_layer()), Sine()))


class Neck(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)


def assert_fp32_gradients(model, **speed_ups):
    def gradients(plan):
        WindowStep(model, plan)([random_batch(), random_batch(seed=1)])
        return torch.cat([parameter.grad.flatten() for parameter in model.neck.parameters()])

    model.head.register_forward_pre_hook(litter_before_backward)
    expected = gradients(StepPlan("fp32"))
    for _ in range(1 if speed_ups else 3):
        found = gradients(StepPlan("bf16", **speed_ups))
        torch.testing.assert_close(found, expected, rtol=0, atol=0.02 * expected.abs().max())


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_has_its_fp32_gradients(name):
    assert_fp32_gradients(model_around(name))


def test_stacked_batches_are_guarded():
    assert_fp32_gradients(model_around("functional"), batches_at_once=2)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_compiled_code_is_guarded():
    assert_fp32_gradients(model_around("functional"), compile=True, batches_at_once=2)


def test_torch_is_left_as_it_was_even_after_an_error():
    def kernels():
        return [torch._C._dispatch_dump(f"aten::{name}") for name in FAULTY_KERNELS]

    before, model = kernels(), model_around("functional")
    model.neck.layer.weight.register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Step(model, "bf16")(random_batch())
    assert kernels() == before


class AgainstFp32(TorchDispatchMode):
    """Repeats each backward kernel in fp32 on the same inputs, so that rounding cannot add up."""

    def __init__(self):
        super().__init__()
        self.errors = []

    def __torch_dispatch__(self, kernel, types, arguments=(), options=None):
        results = kernel(*arguments, **options or {})
        if kernel.overloadpacket.__name__.endswith("backward") and arguments[0].dtype == torch.bfloat16:
            wide = tree_map_only(torch.Tensor, lambda x: x.float() if x.is_floating_point() else x, arguments)
            for ours, exact in zip(*map(tree_leaves, (results, kernel(*wide, **options or {}))), strict=True):
                if ours is not None and exact.any():
                    self.errors.append((str(kernel), ours.shape, float((ours - exact).norm() / exact.norm())))
        return results


@pytest.mark.slow
@pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="needs a CPU with bf16")
@pytest.mark.parametrize(
    ("experiment", "size"),
    [("yolo11n", 640), ("mfef_full", 1024), ("dflm_full", 640), ("varifocalnet", 64), ("rtdetr_r18", 320)],
)
def test_every_backward_kernel_of_a_model_agrees_with_fp32(experiment, size):
    torch.manual_seed(0)
    is_imagenet = experiment in ("varifocalnet", "rtdetr_r18")
    model = detector(f"experiment={experiment}", *["backbone.pretrained=false"] * is_imagenet)
    with AgainstFp32() as check:
        Step(channels_last(model).train(), "bf16")(random_batch(size=size))
    assert len(check.errors) > 100
    assert [entry for entry in check.errors if not entry[-1] < 0.1] == []
