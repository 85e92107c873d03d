"""One suite over every part that has a config."""

import math

import pytest
import timm
import torch
from support import detector, disturbed, random_batch
from torchvision.transforms.functional import normalize

from openwater.boxes import Targets
from openwater.config.composing import Configs
from openwater.errors import OpenwaterError
from openwater.models.build import PARTS
from openwater.models.detector import fuse
from openwater.parts import RCNNHead, RTDetrHead
from openwater.training.step import Step

NARROW = "model.width=0.125"
OPTIONS = {group: list(Configs().options(group)) for group in PARTS}
# These keep their size whatever the model's width, and would download their weights.
IMAGENET_BACKBONES = ["hrnet_w32", "res2net101", "resnet101", "resnet18d", "resnet50", "resnet50_gc"]


def covering(options):
    """As few models as hold every option between them: the longest list's length."""
    return [
        " ".join(["model=mfef", *(f"{group}={names[row % len(names)]}" for group, names in options.items())])
        for row in range(max(map(len, options.values())))
    ]


SCALED_BACKBONES = [name for name in OPTIONS["backbone"] if name not in IMAGENET_BACKBONES]
EVERY_PART = [
    *covering(OPTIONS | {"backbone": SCALED_BACKBONES}),
    "model=dflm",
    "model=dflm backbone=timm backbone.name=resnet18",
    "neck=imffnet model.levels=[1,3,5]",
    "model.levels=[4]",
    "neck=fpn_ghm head=tood model.levels=[2,4,7]",
    *(
        pytest.param(f"model=mfef backbone={name} backbone.pretrained=false", marks=pytest.mark.slow)
        for name in IMAGENET_BACKBONES
    ),
    *(
        pytest.param(f"model=mfef {group}={name}", marks=pytest.mark.slow)
        for group in ("neck", "head")
        for name in OPTIONS[group]
    ),
]


@pytest.mark.parametrize("overrides", EVERY_PART)
def test_part_trains_and_fuses(overrides):
    model = detector(*overrides.split(), NARROW)
    for count in (2, 1):
        losses = Step(model, "fp32")(random_batch(count, size=128))
        assert all(loss.isfinite() for loss in losses.values())
    assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []

    images = torch.rand(2, 3, 128, 160)
    # Fusing leaves timm's layers alone, and a hundred disturbed ones would drown the rest in rounding.
    body = {name: x.clone() for name, x in model.state_dict().items() if name.startswith("backbone.body.")}
    disturbed(model).load_state_dict(body, strict=False)
    fused = fuse(model)
    with torch.no_grad():
        maps = model.neck(model.backbone(images))
        outputs, fused_outputs = model.head(maps), fused(images)
        boxes, scores = decoded = model.head.decode(outputs)
        if isinstance(model.head, RCNNHead | RTDetrHead):  # rounding may change which anchors these pick
            torch.testing.assert_close(fused_outputs[0], outputs[0], rtol=1e-3, atol=1e-4)
        else:
            fused_boxes, fused_scores = fused.head.decode(fused_outputs)
            torch.testing.assert_close(fused_boxes, boxes, rtol=1e-3, atol=0.01)
            torch.testing.assert_close(fused_scores, scores, rtol=1e-3, atol=1e-6)
    assert (boxes.shape, scores.shape) == ((2, boxes.shape[1], 4), (2, boxes.shape[1], 5))
    assert [len(found.boxes) for found in model.head.select(*decoded, 0, 3)] == [3, 3]
    assert {level: tuple(x.shape[1:]) for level, x in maps.items()} == {
        level: (width, math.ceil(128 / 2**level), math.ceil(160 / 2**level))
        for level, width in model.neck.channels.items()
    }


@pytest.mark.parametrize(
    "overrides",
    [
        "model=mfef",
        "model=dflm",
        "neck=csfcn pooling=rfb",
        "neck=cgafusion",
        "neck=slimneck backbone=hgnetv2",
        "neck=fpn_balanced head=ghm model.levels=[4,5,6]",
        "neck=hrfpn head=tood model.levels=[5,6]",
        "neck=fpn head=varifocalnet model.levels=[5,6]",
    ],
)
def test_step_reads_nothing_back_from_the_device(overrides):
    """The meta device has shapes but no values, so `.item()` or a shape that follows the data would raise."""
    images, (boxes, labels, footprint) = random_batch(size=128)
    model = detector(*overrides.split(), NARROW).to("meta")
    outputs = model(images.to("meta").permute(0, 3, 1, 2).float())
    sum(model.head.loss(outputs, Targets(boxes.to("meta"), labels.to("meta"), footprint)).values()).backward()
    assert all(parameter.grad.is_meta for parameter in model.parameters())


@pytest.mark.parametrize("overrides", ["model=mfef", "model=dflm", "neck=csfcn"])
def test_bf16_keeps_losses_in_fp32_and_near_the_fp32_ones(overrides):
    model, batch = disturbed(detector(*overrides.split(), NARROW)), random_batch()
    full, half = (Step(model, precision)(batch) for precision in ("fp32", "bf16"))
    assert all(loss.dtype == torch.float32 for loss in half.values())
    assert half != full
    torch.testing.assert_close(half, full, rtol=0.05, atol=0.01)


@pytest.mark.parametrize("model", ["yolo11m", "yolo11l", "yolo11x", "yolov8m", "yolov8l", "yolov8x"])
def test_large_scales_fit_together(model):
    with torch.device("meta"):
        assert detector(f"model={model}")(torch.zeros(2, 3, 64, 64)).classes.shape == (2, 64 + 16 + 4, 5)


def test_attention_follows_the_chosen_stages():
    attention = "backbone.attention={_target_: openwater.parts.CoordinateAttention, _partial_: true}"
    stages = detector(attention, "backbone.attention_levels=[2,4]").backbone.stages
    assert [level for level, stage in stages.items() if "Coordinate" in type(stage[-1]).__name__] == [
        "2",
        "4",
    ]


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("backbone=hgnetv2 model.levels=[1,2]", r"backbone has \[2, 3, 4, 5\]"),
        ("neck=csfcn model.levels=[3]", "joins two levels"),
        ("backbone=timm backbone.name=resnet118", "Did you mean resnet18"),
        ("backbone=timm backbone.name=test_vit", "strides 8, 16 and 32"),
        ("backbone=timm backbone.name='hf-hub:timm/resnet18'", "timm has no model"),
        ("model=tood backbone=yolo11 neck=pan", r"is \[3, 4, 5, 6, 7\], but the backbone has"),
        ("neck=fpn model.levels=[6,7]", r"is \[6, 7\], but the backbone has"),
        ("neck=fpn neck.extension=convolv", "Did you mean convolve"),
        ("head=ghm head.assigner.background_iou=0", "above 0"),
        ("backbone=resnet50_gc backbone.pretrained=false backbone.name=test_efficientnet", "block_attention"),
        ("+neck.fussion=1", "Did you mean fusion"),
    ],
)
def test_parts_that_do_not_fit_are_refused_with_the_reason(overrides, reason):
    with pytest.raises(OpenwaterError, match=reason):
        detector(*overrides.split())


@pytest.mark.slow
def test_a_pretrained_timm_backbone_gives_timms_features():
    try:
        reference = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True).eval()
    except OSError as error:
        pytest.skip(f"needs huggingface.co: {error}")
    backbone = detector(
        "backbone=timm", "backbone.name=resnet18.a1_in1k", "backbone.pretrained=true"
    ).backbone.eval()
    images = torch.rand(1, 3, 64, 64)
    expected = reference(normalize(images, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    torch.testing.assert_close([backbone(images)[level] for level in (1, 2, 3, 4)], expected[:4])
