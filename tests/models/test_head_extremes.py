"""The comparison heads on empty and crowded images, and under bf16."""

import math

import pytest
import torch
from support import detector, disturbed, random_batch

from openwater.training.step import Step

HEADS = ["faster_rcnn", "libra_rcnn", "ghm", "tood", "varifocalnet", "rtdetr"]


@pytest.fixture(params=[*HEADS, "tood head.atss_epochs=0"])
def model(request):
    keys = "backbone=yolov8", "neck=fpn", "model.width=0.125", "model.depth=0.1", "model.levels=[4,5]"
    return detector(*keys, *f"head={request.param}".split())


def test_empty_ignored_and_crowded_images(model):
    def losses(targets):
        model.zero_grad()
        found = Step(model, "fp32")(batch._replace(targets=targets))
        assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)
        return found

    batch = random_batch(objects=0)
    empty = losses(batch.targets)
    assert (empty["box"], empty["class"] > 0) == (0, True)

    batch.targets.boxes[:, 3] = torch.tensor([0.0, 0, 64, 64])
    assert losses(batch.targets) == dict.fromkeys(empty, 0)

    crowd = losses(random_batch(objects=500).targets)
    assert list(crowd) == list(empty)
    assert all(0 <= loss < math.inf for loss in crowd.values())
    assert crowd["box"] > 0


def test_geometry_and_losses_stay_in_fp32_under_bf16(model):
    batch, losses = random_batch(), {}
    for precision in ("fp32", "bf16"):
        torch.manual_seed(0)
        losses[precision] = Step(model.eval(), precision)(batch)
    assert losses["bf16"] != losses["fp32"]
    torch.testing.assert_close(losses["bf16"], losses["fp32"], rtol=0.1, atol=0.02)

    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        outputs = disturbed(model)(torch.rand(1, 3, 32, 1504))
    boxes, scores = model.head.decode(outputs)
    assert boxes.dtype == scores.dtype == torch.float32
    far = boxes[..., 0][boxes[..., 0] > 1024]  # where bf16 has only multiples of 8
    assert (far % 8 != 0).float().mean() > 0.9
