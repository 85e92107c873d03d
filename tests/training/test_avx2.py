import pytest
import torch
from steps import Sine, assert_like_plain
from support import detector, random_batch
from torch import nn

from openwater.models.detector import Detector
from openwater.training.avx2 import PlanarGradientStep
from openwater.training.step import Step


def planar(model):
    step = PlanarGradientStep(Step(model, "fp32"))
    return lambda batches: [step(batch) for batch in batches]


@pytest.mark.parametrize("after_frozen", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 3, "padding": 1, "bias": False},
        {"kernel_size": (5, 3), "stride": 2, "padding": (2, 0)},
        {"kernel_size": 3, "dilation": 2, "padding": 2},
        {"kernel_size": 3, "padding": "same"},
        {"kernel_size": 3, "padding": 1, "padding_mode": "reflect"},
        {"kernel_size": 3, "groups": 2},
    ],
)
def test_a_convolution_of_any_geometry_has_the_plain_gradients(options, after_frozen):
    torch.manual_seed(0)
    first = nn.Conv2d(3, 32, 4, 4).requires_grad_(not after_frozen)
    model = Detector(first, nn.Sequential(nn.Conv2d(32, 6, **options), nn.ReLU(inplace=True)), Sine())
    assert_like_plain(model.to(memory_format=torch.channels_last), planar, [[random_batch()]], 1e-5)


def test_yolo11n_has_the_plain_gradients():
    model = detector("experiment=yolo11n").to(memory_format=torch.channels_last)
    assert PlanarGradientStep(Step(model, "fp32")).forwards
    assert_like_plain(model, planar, [[random_batch(), random_batch(seed=1)]])
