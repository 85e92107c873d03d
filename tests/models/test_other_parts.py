"""The two-stage, dense and transformer detectors: their sizes, and each block against its equations."""

import math
import subprocess
import sys

import pytest
import torch
from other_family_sizes import SIZES
from support import detector, disturbed, random_batch, settings
from torch import nn
from torch.nn import functional as F
from torchvision.ops import deform_conv2d, roi_align
from torchvision.ops.poolers import LevelMapper

from openwater import parts
from openwater.errors import OpenwaterError
from openwater.evaluation.profiling import count_parameters, measure_size, size_of_parts
from openwater.inference.weights import check_trusted_targets
from openwater.models.build import PARTS, build_detector
from openwater.models.heads.rcnn import pool_regions
from openwater.models.heads.shared import box_map
from openwater.models.heads.tood import TaskFeatures, aligned_boxes
from openwater.models.heads.varifocal import StarConv
from openwater.models.losses.anchors import Grid
from openwater.models.necks.hybrid_encoder import SinePositions
from openwater.training.step import Step

NARROW = parts.C2fFamily(width=1 / 32, depth=1)  # necks of 8 channels
UNTRAINED = "backbone.pretrained=false"


def pyramid(channels, height=64, width=96):
    return {
        level: torch.randn(2, count, math.ceil(height / 2**level), math.ceil(width / 2**level))
        for level, count in channels.items()
    }


@pytest.mark.parametrize("overrides", SIZES)
def test_size(overrides):
    classes, millions = SIZES[overrides]
    with torch.device("meta"):
        model = detector(overrides, UNTRAINED, num_classes=classes)
    digits = 1 if "rtdetr" in overrides else 2
    assert round(count_parameters(model) / 1e6, digits) == millions
    assert settings(overrides)["backbone"]["pretrained"]


def test_a_profile_counts_the_second_stage_of_every_proposal():
    keys = "model=faster_rcnn", "backbone=yolov8", "model.width=0.125", "model.levels=[4]", "head.proposals=7"
    model, architecture = detector(*keys), {part: settings(*keys)[part] for part in PARTS}
    first_stage = 4 * 4 * 32 * (9 * 32 + 3 + 12)
    second_stage = 7 * 128 * (32 * 49 + 128 + 6 + 20)
    sizes = size_of_parts(model, architecture, 64)
    assert sizes["head"]["gflops"] == pytest.approx(2 * (first_stage + second_stage) / 1e9)
    assert measure_size(model, 64)["gflops"] == pytest.approx(sum(part["gflops"] for part in sizes.values()))


def test_stored_weights_keep_what_pretraining_froze():
    keys = "model=tood", "backbone.name=resnet10t", "model.width=0.125"
    model = build_detector(check_trusted_targets({part: settings(*keys)[part] for part in PARTS}, ()), 5)
    assert not model.backbone.body.bn1.training
    before = {name: tensor.clone() for name, tensor in model.backbone.state_dict().items()}
    Step(model.train(), "fp32")(random_batch())
    torch.testing.assert_close(model.backbone.state_dict(), before, rtol=0, atol=0)
    trained = {name.split(".")[0] for name, p in model.backbone.body.named_parameters() if p.grad is not None}
    assert trained == {"layer2", "layer3", "layer4"}

    untrained = detector(*keys, UNTRAINED)
    untrained.load_state_dict(model.state_dict())
    assert untrained.backbone.body.bn1.training
    assert all(parameter.requires_grad for parameter in untrained.parameters())


@pytest.mark.parametrize("choice", ["neck=hybrid_encoder", "head=rtdetr"])
def test_a_missing_extra_names_its_install_command(choice, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(OpenwaterError, match=r"pip install 'openwater\[rtdetr\]'"):
        detector(choice, "model.width=0.125")


@pytest.mark.slow
def test_importing_the_parts_leaves_out_the_slow_libraries():
    code = "import sys, openwater.parts; print({'timm', 'transformers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("extension", ["subsample", "convolve", "convolve_rectified", "convolve_backbone"])
def test_fpn(extension):
    c = pyramid(channels := {3: 4, 4: 6, 5: 10})
    neck = disturbed(parts.FPN(channels, [4, 5, 6, 7], NARROW, extension=extension))
    (lateral4, lateral5), (smooth4, smooth5) = neck.top_down.inner_blocks, neck.top_down.layer_blocks
    p = {
        4: smooth4(lateral4(c[4]) + F.interpolate(lateral5(c[5]), scale_factor=2)),
        5: smooth5(lateral5(c[5])),
    }
    if extension == "subsample":
        p[6], p[7] = p[5][..., ::2, ::2], p[5][..., ::4, ::4]
    else:
        conv6, conv7 = (layer for layer in neck.extensions.modules() if isinstance(layer, nn.Conv2d))
        p[6] = conv6(c[5] if extension == "convolve_backbone" else p[5])
        p[7] = conv7(p[6].relu() if extension == "convolve_rectified" else p[6])
    torch.testing.assert_close(neck(c), p)


def test_hrfpn():
    c = pyramid(channels := {2: 3, 3: 4, 4: 6, 5: 10}, width=128)
    neck = disturbed(parts.HRFPN(channels, [3, 4, 6], NARROW))
    joined = neck.reduce(torch.cat([F.interpolate(c[i], (8, 16), mode="bilinear") for i in (3, 4, 5)], 1))
    expected = {
        level: conv(F.adaptive_avg_pool2d(joined, (64 >> level, 128 >> level)))
        for level, conv in zip((3, 4, 6), neck.exits, strict=True)
    }
    torch.testing.assert_close(neck(c), expected)


def test_non_local_block():
    block, x = parts.NonLocal(6), torch.randn(2, 6, 3, 4)
    assert torch.equal(block(x), x)
    for parameter in block.parameters():
        nn.init.normal_(parameter, std=0.3)
    theta, phi, g = block.embed(x).flatten(2).chunk(3, 1)
    f = torch.einsum("bci,bcj->bij", theta, phi).exp()
    y = torch.einsum("bij,bcj->bci", f / f.sum(2, keepdim=True), g)
    torch.testing.assert_close(block(x), x + block.out(y.reshape_as(x)))


def test_balanced_pyramid():
    maps, block = pyramid(dict.fromkeys((2, 3, 4, 5, 6), 4), width=128), disturbed(parts.BalancedPyramid(4))

    def resized(x, like):
        resize = F.adaptive_max_pool2d if like.shape[2] < x.shape[2] else F.interpolate
        return resize(x, like.shape[2:])

    refined = block.refine(torch.stack([resized(x, maps[4]) for x in maps.values()]).mean(0))
    torch.testing.assert_close(block(maps), {level: x + resized(refined, x) for level, x in maps.items()})


def test_global_context_block():
    block, x = parts.GlobalContext(64), torch.randn(2, 64, 3, 4)
    assert torch.equal(block(x), x)
    layers = disturbed(block)[0]
    attention = layers.conv_attn(x).exp()
    context = (attention * x).sum((2, 3), keepdim=True) / attention.sum((2, 3), keepdim=True)
    narrow, norm = layers.mlp_add.fc1(context), layers.mlp_add.norm
    normalised = F.layer_norm(narrow.flatten(1), [4], norm.weight, norm.bias, norm.eps)[..., None, None]
    torch.testing.assert_close(block(x), x + layers.mlp_add.fc2(normalised.relu()))


def test_toods_layer_attention():
    block, layers = disturbed(TaskFeatures(16, depth=3)), [torch.randn(2, 16, 3, 4) for _ in range(3)]
    fc1, _, fc2, _ = block.attention
    w = fc2(fc1(F.adaptive_avg_pool2d(torch.cat(layers, 1), 1)).relu()).sigmoid()
    expected = block.reduce(torch.cat([w[:, [k]] * x for k, x in enumerate(layers)], 1))
    torch.testing.assert_close(block(torch.cat(layers, 1)), expected)


def test_toods_sides_are_each_read_at_their_own_offset():
    grid = Grid(8, 6, 7)
    boxes, offsets = box_map(20 + 10 * torch.rand(2, 4, 6, 7), grid), 2 * torch.rand(2, 8, 6, 7) - 1
    rows_first = offsets.unflatten(1, (4, 2)).flip(2).flatten(1, 2)
    expected = deform_conv2d(boxes, rows_first, torch.ones(4, 1, 1, 1))
    torch.testing.assert_close(
        aligned_boxes(boxes, offsets, grid)[..., 1:-1, 1:-1], expected[..., 1:-1, 1:-1]
    )

    crossing = torch.zeros(2, 8, 6, 7)
    crossing[:, 0], crossing[:, 4] = 9, -9  # the left side from the right edge, and the right from the left
    small = box_map(torch.ones(2, 4, 6, 7), grid)
    assert torch.equal(aligned_boxes(small, crossing, grid), small)


def test_toods_score_is_the_geometric_mean_of_two_maps():
    head, x = disturbed(parts.ToodHead({3: 16}, 3, depth=2)), torch.randn(2, 16, 3, 4)
    stack = torch.cat([head.layers[0](x), head.layers[1](head.layers[0](x))], 1)
    expected = (head.classes(head.class_features(stack)).sigmoid() * head.probability(stack).sigmoid()).sqrt()
    torch.testing.assert_close(head.decode(head({3: x}))[1], expected.flatten(2).mT)


def test_the_star_is_a_deformable_convolution():
    grid, star = Grid(8, 5, 6), StarConv(4)
    x, distances = torch.randn(2, 4, 5, 6), 30 * torch.rand(2, 4, 5, 6)
    left, top, right, bottom = (distances / 8).unbind(1)
    zero = torch.zeros_like(left)
    offsets = [
        part
        for row, dy in enumerate((-top, zero, bottom), -1)
        for column, dx in enumerate((-left, zero, right), -1)
        for part in (dy - row, dx - column)
    ]
    expected = deform_conv2d(x, torch.stack(offsets, 1), star.conv.weight.view(4, 4, 3, 3), padding=1).relu()
    torch.testing.assert_close(star(x, box_map(distances, grid), grid), expected)


def test_varifocalnets_refinement_scales_each_distance():
    head = parts.VarifocalHead({3: 16}, 3, depth=1)
    for layer, bias in ((head.distances[1], [1.0, 2, 3, 4]), (head.factors, [0.5, 0.25, 1, 2])):
        nn.init.zeros_(layer.weight)
        layer.bias.data = torch.tensor(bias).log()
    outputs = head({3: torch.randn(1, 16, 1, 1)})
    torch.testing.assert_close(outputs.initial[0, 0], 4 + 64 * torch.tensor([-1.0, -2, 3, 4]))
    torch.testing.assert_close(head.decode(outputs)[0][0, 0], 4 + 64 * torch.tensor([-0.5, -0.5, 3, 8]))


def test_regions_are_pooled_from_the_level_of_their_size():
    maps = pyramid(dict.fromkeys((2, 3, 4, 5, 6), 2), 512, 512)
    grids = [Grid(2**level, *x.shape[2:]) for level, x in maps.items()]
    regions = [
        torch.tensor([[3.0, 5, 3 + side, 5 + side] for side in sides])
        for sides in ((9, 113, 950), (111, 300))
    ]
    levels = (2 + LevelMapper(2, 5)(regions)).tolist()
    assert set(levels) == {2, 3, 4, 5}
    numbered = [(image, box) for image, boxes in enumerate(regions) for box in boxes]
    expected = [
        roi_align(maps[level][[image]], [box[None]], 7, 2**-level, aligned=True)
        for (image, box), level in zip(numbered, levels, strict=True)
    ]
    torch.testing.assert_close(pool_regions(list(maps.values()), grids, regions), torch.cat(expected))


def test_rtdetrs_boxes_keep_their_size_whatever_the_padding():
    head = parts.RTDetrHead({4: 32}, 3, depth=1)
    head({4: torch.randn(2, 32, 8, 8)})  # as if trained at 128 px
    for rows, columns in ((8, 8), (4, 10)):
        boxes = head.decode(head.eval()({4: torch.randn(1, 32, rows, columns)}))[0][0]
        centres = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1) * 16 + 8.0
        torch.testing.assert_close(boxes, torch.cat([centres - 6.4, centres + 6.4], 1), rtol=0, atol=1e-3)


def test_rtdetr_samples_each_level_where_its_box_is():
    head, seen = parts.RTDetrHead({5: 32, 6: 32}, 3, depth=1).eval(), []
    head.layers[0].register_forward_pre_hook(lambda _, __, named: seen.append(named), with_kwargs=True)
    head.decode(head(pyramid({5: 32, 6: 32}, 32, 96)))
    # The first cell is at (16, 16). Level 6 reaches beyond the image, to 128×64.
    expected = torch.tensor([[16 / 96, 16 / 32], [16 / 128, 16 / 64]])
    torch.testing.assert_close(seen[0]["reference_points"][0, 0, :, :2], expected)


def test_rtdetrs_positions_are_the_librarys_on_a_square_around_the_map():
    from transformers.models.rt_detr.modeling_rt_detr import RTDetrSinePositionEmbedding

    where = torch.device("cpu"), torch.float32
    square = RTDetrSinePositionEmbedding(32)(7, 7, *where)
    torch.testing.assert_close(SinePositions(32)(7, 7, *where), square)
    torch.testing.assert_close(SinePositions(32)(7, 3, *where), square[:, 2 * 7 : 5 * 7])


def test_rtdetr_keeps_the_best_pairs_without_suppression():
    head = parts.RTDetrHead({5: 32}, 2, depth=1)
    boxes, scores = torch.tensor([[[0.0, 0, 9, 9], [0, 0, 9, 8]]]), torch.tensor([[[0.1, 0.7], [0.8, 0.9]]])
    (found,) = head.select(boxes, scores, 0, 3)
    assert (found.boxes[:, 3].tolist(), found.labels.tolist()) == ([8, 8, 9], [1, 0, 1])


@pytest.mark.parametrize("kind", ["RCNNHead", "RetinaHead", "RTDetrHead", "ToodHead", "VarifocalHead"])
@torch.no_grad()
def test_moving_the_class_rows_moves_the_classes(kind):
    head, maps = disturbed(getattr(parts, kind)({5: 32}, 3)), pyramid({5: 32})
    boxes, scores = head.decode(head(maps))
    for parameter in head.class_parameters():
        parameter.copy_(parameter.roll(1, 0))
    moved_boxes, moved_scores = head.decode(head(maps))
    assert not torch.allclose(moved_scores, scores)
    if kind == "RCNNHead":  # which has a box per class
        boxes, scores = (x.unflatten(1, (-1, 3)).roll(1, 2).flatten(1, 2) for x in (boxes, scores))
    torch.testing.assert_close((moved_boxes, moved_scores), (boxes, scores.roll(1, 2)))
