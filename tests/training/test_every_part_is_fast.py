"""No part may fall off the fast path unnoticed."""

from itertools import cycle

import pytest
import torch
from support import detector, random_batch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from openwater.config.composing import Configs
from openwater.training.step import Step

aten = torch.ops.aten
NECKS, POOLINGS = (list(Configs().options(group)) for group in ("neck", "pooling"))
BACKBONES = ["yolo11_odconv", "dflm", "timm", "hgnetv2"]
# transformers asks whether the encoder's output is finite, so this neck trains without a graph.
KNOWN_WAITS = {"hybrid_encoder": ["aten._local_scalar_dense.default"]}
# Parts are checked side by side, since a model for each would take several times as long.
MODELS = list(zip(range(max(len(NECKS), len(POOLINGS))), cycle(NECKS), cycle(POOLINGS), cycle(BACKBONES)))


class Operations(TorchDispatchMode):
    """Notes what a GPU would have to wait for, forwards and backwards."""

    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket in (aten.index, aten.index_put, aten.index_put_):
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            follows_data = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
            waits = function is aten.lift_fresh.default or follows_data & set(function.tags)
        self.waits += [str(function)] * bool(waits)
        return function(*args, **(kwargs or {}))


class Transfers(TorchFunctionMode):
    """On a CPU these reach no operation."""

    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.waits += [str(function)] * (function in (Tensor.tolist, Tensor.numpy, Tensor.cpu))
        return function(*args, **(kwargs or {}))


def waits_of(work):
    waits = []
    with Transfers(waits), Operations(waits):
        work()
    return waits


@pytest.mark.parametrize(
    "slip",
    [
        lambda x: x.sum().item(),
        lambda x: x[x > 0],
        lambda x: x.nonzero(),
        lambda x: x.tolist(),
        lambda x: 1 if x.any() else 0,
        lambda x: x * torch.tensor([1.0, 2.0], device=x.device),
    ],
)
def test_a_wait_would_be_noticed(slip):
    x = torch.ones(2)
    assert waits_of(lambda: slip(x))


@pytest.mark.parametrize(("neck", "pooling", "backbone"), [parts for _, *parts in MODELS])
def test_the_step_never_waits_and_features_stay_channels_last(neck, pooling, backbone):
    if neck == "hybrid_encoder":
        pytest.importorskip("transformers")
    parts = f"neck={neck}", f"pooling={pooling}", f"backbone={backbone}"
    model = detector("model=mfef", "model.width=0.125", *parts).to(memory_format=torch.channels_last)
    features, batch = [], random_batch(size=128)
    for part in (model.backbone, model.neck):
        part.register_forward_hook(lambda _, inputs, pyramid: features.extend(pyramid.values()))
    assert waits_of(lambda: Step(model, "fp32")(batch)) == KNOWN_WAITS.get(neck, [])
    assert [x.stride(1) for x in features] == [1] * len(features)
