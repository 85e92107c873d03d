import pytest
import torch
from steps import Sine
from support import detector, random_batch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from openwater.models.detector import Detector, channels_last
from openwater.training.step import Step


class Littering(nn.Module):
    """Leaves NaN in freed memory, where a kernel that skips part of its result would show it."""

    def forward(self, x):
        x.register_hook(self.litter)
        return x

    def litter(self, gradient):
        self.freed = [torch.full((2**power,), torch.nan) for power in range(6, 19) for _ in range(3)]
        self.freed.clear()


@pytest.mark.parametrize(
    ("width", "make_layer"),
    [
        pytest.param(1, lambda: nn.Conv2d(32, 32, 3, 2, 1), id="narrower than stride 2"),
        pytest.param(2, lambda: nn.Conv2d(32, 32, 3, 4, 1), id="narrower than stride 4"),
        pytest.param(2, lambda: nn.Conv2d(32, 32, 3, 2, 1), id="as wide as the stride"),
        pytest.param(40, lambda: nn.Conv2d(32, 32, 3, 1, 2, 2, groups=32), id="dilated depthwise"),
        pytest.param(40, lambda: nn.Conv2d(32, 32, (1, 5), 1, "same", 2, groups=32), id="dilated strip"),
        pytest.param(64, lambda: nn.LayerNorm(64), id="layer norm"),
    ],
)
def test_a_layer_has_its_fp32_gradients(width, make_layer):
    torch.manual_seed(0)
    first, layer = nn.Sequential(nn.AdaptiveAvgPool2d((40, width)), nn.Conv2d(3, 32, 1)), make_layer()
    model = channels_last(Detector(first, nn.Sequential(layer, Littering()), Sine()))

    def gradients(precision):
        model.zero_grad()
        Step(model, precision)(random_batch())
        return torch.cat([parameter.grad.flatten() for parameter in layer.parameters()])

    expected = gradients("fp32")
    for _ in range(5):
        torch.testing.assert_close(gradients("bf16"), expected, rtol=0, atol=0.02 * expected.abs().max())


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
