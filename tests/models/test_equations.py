"""Counts cannot see activations, additions or wiring, so each block is recomputed from its equations."""

from functools import partial

import pytest
import torch
from support import disturbed
from torch import cat, sigmoid
from torch.nn import functional as F

from openwater import parts
from openwater.models.backbones.hgnetv2 import HGBlock, HGStem
from openwater.models.blocks.odconv import convolve_as_groups, convolve_as_product
from openwater.models.blocks.psa import C2PSA
from openwater.models.necks.afpn import AdaptiveFusion
from openwater.models.necks.cgafusion import ContentGuidedFusion
from openwater.models.necks.csfcn import ContextCalibration, SpatialCalibration

pytestmark = pytest.mark.usefixtures("without_gradients")
close = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-5)


def conv(layer, x, stride=1, dilation=1, padding=None):
    """Takes only the weights from the layer."""
    if padding is None:
        padding = tuple(dilation * (side - 1) // 2 for side in layer.weight.shape[2:])
    return F.conv2d(
        x, layer.weight, layer.bias, stride, padding, dilation, x.shape[1] // layer.weight.shape[1]
    )


def bn(norm, x):
    mean, var, scale, shift = (
        t[:, None, None] for t in (norm.running_mean, norm.running_var, norm.weight, norm.bias)
    )
    return (x - mean) / (var + 0.001).sqrt() * scale + shift


def cb(layer, x, **options):
    return bn(layer.norm, conv(layer.conv, x, **options))


def cbs(layer, x, **options):
    return F.silu(cb(layer, x, **options))


def cbr(layer, x, **options):
    return F.relu(cb(layer, x, **options))


def dsc(layer, x):
    return cbs(layer[1], cbs(layer[0], x))


def gap(x):
    return F.adaptive_avg_pool2d(x, 1)


def pools(x):
    return [F.max_pool2d(x, side, 1, side // 2) for side in (5, 9, 13)]


def up(x):
    return x.repeat_interleave(2, 2).repeat_interleave(2, 3)


def pconv(layer, x):
    quarter = x.shape[1] // 4
    return cat([conv(layer.conv, x[:, :quarter]), x[:, quarter:]], 1)


def bottleneck(unit, x):
    return cbs(unit.layers[1], cbs(unit.layers[0], x))


def bilinear(plane, x, y, outside):
    """A (C, H, W) map at pixel positions, where pixel centres are whole numbers."""
    total = 0
    for column in (x.floor(), x.floor() + 1):
        for row in (y.floor(), y.floor() + 1):
            i, j = row.long().clamp(0, plane.shape[1] - 1), column.long().clamp(0, plane.shape[2] - 1)
            weight = (1 - (x - column).abs()) * (1 - (y - row).abs())
            total = total + plane[:, i, j] * weight * (
                1 if outside == "border" else (i == row) & (j == column)
            )
    return total


@pytest.mark.parametrize("shortcut", [True, False])
def test_c2f(x, shortcut):
    m = disturbed(parts.C2f(32, 48, 2, shortcut=shortcut))
    y0, y1 = cbs(m.split, x).chunk(2, 1)
    y2 = bottleneck(m.units[0], y1) + shortcut * y1
    y3 = bottleneck(m.units[1], y2) + shortcut * y2
    close(m(x), cbs(m.merge, cat([y0, y1, y2, y3], 1)))


def test_deep_c3k2(x):
    m = disturbed(parts.C3k2(32, 32, deep=True))
    y0, y1 = cbs(m.split, x).chunk(2, 1)
    c3k = m.units[0]
    u = cbs(c3k.deep[0], y1)
    for unit in c3k.deep[1:]:
        u = u + bottleneck(unit, u)
    close(m(x), cbs(m.merge, cat([y0, y1, cbs(c3k.merge, cat([u, cbs(c3k.direct, y1)], 1))], 1)))


def test_c2psa():
    m, x = disturbed(C2PSA(256)), torch.randn(2, 256, 3, 4)
    a, b = cbs(m.split, x).chunk(2, 1)
    attention, (widen, narrow) = m.units[0].attention, m.units[0].feed_forward
    attended, values = [], []
    for head in cb(attention.qkv, b).chunk(2, 1):
        q, k, v = (part.flatten(2).mT for part in head.split([32, 32, 64], 1))
        attended.append(F.scaled_dot_product_attention(q, k, v).mT.reshape(2, 64, 3, 4))
        values.append(head[:, 64:])
    b = b + cb(attention.project, cat(attended, 1) + cb(attention.position, cat(values, 1)))
    b = b + cb(narrow, cbs(widen, b))
    close(m(x), cbs(m.merge, cat([a, b], 1)))


def test_sppf(x):
    m = disturbed(parts.SPPF(32))
    y = cbs(m.reduce, x)
    close(m(x), cbs(m.merge, cat([y, *pools(y)], 1)))


def test_efficient_sppf(x):
    m = disturbed(parts.SPPF(32, global_context=True))
    y = cbs(m.reduce, x)
    spread = [value + 0 * y for value in (F.adaptive_max_pool2d(y, 1), gap(y))]
    close(m(x), cbs(m.merge, cat([y, *pools(y), *spread], 1)))


def test_sppf_lska(x):
    m = disturbed(parts.SPPF(32, attention=parts.LSKA))
    y = cbs(m.reduce, x)
    gate = joined = cat([y, *pools(y)], 1)
    assert [layer.kernel_size for layer in m.attention.gate] == [(1, 3), (3, 1), (1, 5), (5, 1), (1, 1)]
    for layer, dilation in zip(m.attention.gate, [1, 1, 2, 2, 1], strict=True):
        gate = conv(layer, gate, dilation=dilation)
    close(m(x), cbs(m.merge, joined * gate))


def test_dbsppf(x):
    m = disturbed(parts.DBSPPF(32))
    t = cbs(m.reduce, x)
    b1, b2, b3 = pools(t)
    t1 = t + b1
    t2 = t1 + b2 + dsc(m.separable, t1)
    t3 = t2 + b3 + dsc(m.separable, t2)
    branches = [cbs(m.expand, dsc(m.separable, t3) * t), cbs(m.merge_pools, cat([b1, b2, b3, t], 1))]
    close(m(x), cbs(m.merge, cat(branches, 1)))


def test_focal_modulation(x):
    m = disturbed(parts.FocalModulation(32))
    q, z, gates = conv(m.split, x).split([32, 32, 3], 1)
    context = 0
    for level, layer in enumerate([partial(conv, m.near), partial(conv, m.far), gap]):
        z = F.gelu(layer(z))
        context = context + gates[:, [level]] * z
    close(m(x), conv(m.project, q * conv(m.modulator, context)))


def test_rfb(x):
    m = disturbed(parts.RFB(32))
    a, b, c = m.branches
    branches = [
        cb(a[2], cbr(a[1], cb(a[0], x))),
        cb(b[2], cbr(b[1], cb(b[0], x)), dilation=3),
        cb(c[3], cbr(c[2], cbr(c[1], cb(c[0], x))), dilation=5),
    ]
    close(m(x), F.relu(0.1 * cb(m.merge, cat(branches, 1)) + cb(m.shortcut, x)))


def test_odconv(x):
    m = disturbed(parts.ODConv(32, 24))
    expected = []
    for image in x[:, None]:
        z = cbr(m.squeeze, gap(image))
        channel, filters, taps = (
            sigmoid(conv(gate, z)) for gate in (m.channel_gate, m.filter_gate, m.spatial_gate)
        )
        expected.append(filters * F.conv2d(channel * image, taps.view(3, 3) * m.weight, padding=1))
    close(m(x), cat(expected))


def test_odconv_exports_the_same_convolution(x):
    kernels = torch.randn(2, 8, 32, 3, 3) / 10
    close(convolve_as_product(x, kernels), convolve_as_groups(x, kernels))


def test_odconv_trains_on_one_image_with_its_running_statistics(x):
    m = disturbed(parts.ODConv(32, 24))
    close(m(x[:1]), m.train()(x[:1]))


def test_faster_block_drops_its_branch_for_whole_images(x):
    m = disturbed(parts.FasterBlock(32))
    branch = conv(m.project, cbs(m.expand, pconv(m.partial, x)))
    close(m(x), x + branch)
    m.drop.train()
    added = m(x[:1].expand(500, -1, -1, -1)) - x[:1]
    is_dropped = added.flatten(1).abs().amax(1) == 0
    assert 0.06 < is_dropped.float().mean() < 0.14
    close(added[~is_dropped], (branch[:1] / 0.9).expand_as(added[~is_dropped]))


def test_faster_glu_block(x):
    m = disturbed(parts.FasterGLUBlock(32))
    u = pconv(m.partial, x)
    a, v = conv(m.glu.split, u).chunk(2, 1)
    close(m(x), x + u + conv(m.glu.project, F.gelu(conv(m.glu.gate, a)) * v))


def test_dysample(x):
    m = parts.DySample(32)
    m.offset.weight.normal_(std=0.5)
    offsets = F.pixel_shuffle(0.25 * conv(m.offset, x), 2)
    rows, columns = torch.meshgrid(torch.arange(16.0), torch.arange(24.0), indexing="ij")
    for image, (dx, dy), actual in zip(x, offsets.view(2, 2, 4, 16, 24), m(x), strict=True):
        groups = [
            bilinear(group, (columns + 0.5) / 2 + dx[g] - 0.5, (rows + 0.5) / 2 + dy[g] - 0.5, "border")
            for g, group in enumerate(image.chunk(4))
        ]
        close(actual, cat(groups))


def test_dysample_without_offsets_is_bilinear(x):
    m = parts.DySample(32)
    m.offset.weight.zero_()
    close(m(x), F.interpolate(x, scale_factor=2, mode="bilinear"))


def test_cmffm(x):
    m = disturbed(parts.CMFFM(8, 32, 16))
    large, small = torch.randn(2, 8, 16, 24), torch.randn(2, 16, 4, 6)
    patches = large.unfold(2, 2, 2).unfold(3, 2, 2).flatten(4)
    r = cbs(m.gather, cat([patches.mean(4) + patches.amax(4), x, up(small)], 1))
    ca = m.attention

    def gate(layer, strip):
        return sigmoid(conv(layer, F.hardswish(bn(ca.squeeze[1], conv(ca.squeeze[0], strip)))))

    attended = r * gate(ca.row_gate, r.mean(3, keepdim=True)) * gate(ca.column_gate, r.mean(2, keepdim=True))
    close(m(large, x, small), cbs(m.merge, cat([r, cbs(m.local[1], dsc(m.local[0], r)), attended], 1)))


def test_imffnet_wiring():
    widths = {1: 16, 2: 64, 3: 128, 4: 128, 5: 256}
    options = {"output_unit": parts.FasterBlock, "upsample": parts.DySample, "fusion": parts.CMFFM}
    m = disturbed(parts.PAN(widths, [2, 3, 4], parts.C3k2Family(0.25, 0.5), **options))
    c = {level: torch.randn(1, width, 64 >> level, 64 >> level) for level, width in widths.items()}
    (to4, to3, to2), (out3, out4) = m.top_down, m.bottom_up
    n4 = to4.block(cat([to4.resize(c[5]), c[4]], 1))
    n3 = to3.block(cat([to3.resize(n4), c[3]], 1))
    p2 = to2.block(cat([to2.resize(n3), to2.fusion(c[1], c[2], c[3])], 1))
    p3 = out3.block(cat([cbs(out3.resize, p2, stride=2), out3.fusion(p2, n3, n4)], 1))
    p4 = out4.block(cat([cbs(out4.resize, p3, stride=2), out4.fusion(n3, n4, c[5])], 1))
    close(m(c), {2: p2, 3: p3, 4: p4})


def test_slim_neck_block(x):
    def gs(layer, x):
        y = cbs(layer.dense, x)
        both = cat([y, cbs(layer.depthwise, y)], 1)
        return both[:, sorted(range(both.shape[1]), key=lambda channel: channel % 2)]

    m = disturbed(parts.VoVGSCSP(32, 16))
    y = cbs(m.reduce, x)
    close(m(x), cbs(m.merge, cat([cbs(m.direct, x), gs(m.deep[1], gs(m.deep[0], y)) + cb(m.shortcut, y)], 1)))


def test_content_guided_fusion(x):
    def reflected(layer, x):
        return conv(layer, F.pad(x, [3] * 4, "reflect"), padding=0)

    m, a, b = disturbed(ContentGuidedFusion(32)), x, torch.randn_like(x)
    u = a + b
    t = conv(m.channel[2], F.relu(conv(m.channel[0], gap(u))))
    t = t + reflected(m.spatial, torch.stack([u.mean(1), u.max(1).values], 1))
    w = sigmoid(sigmoid(reflected(m.pixel, cat([part[:, [c]] for c in range(32) for part in (u, t)], 1))))
    close(m(a, b), conv(m.project, u + w * a + (1 - w) * b))


def test_context_calibration():
    m, p4 = disturbed(ContextCalibration(32)), torch.randn(2, 32, 8, 16)
    x = cbs(m.reduce, p4)
    tokens = cat([F.adaptive_avg_pool2d(x, (rows, 2 * rows)).flatten(2) for rows in (6, 3, 2, 1)], 2)[
        ..., None
    ]
    q, k, v = (
        conv(layer, source).flatten(2).mT
        for layer, source in [(m.query, x), (m.key, tokens), (m.value, tokens)]
    )
    z = F.scaled_dot_product_attention(q, k, v, scale=1).mT.reshape(x.shape)
    close(m(p4), x + z * (1 + torch.tanh(conv(m.gate[1], cbs(m.gate[0], z)))))


def test_spatial_calibration(x):
    m, coarse = disturbed(SpatialCalibration(32, 16)), torch.randn(2, 16, 2, 3)
    a = cbs(m.fine, x)
    b = F.interpolate(cbs(m.coarse, coarse), (8, 12), mode="bilinear", align_corners=True)
    predicted = conv(m.predict[1], cbs(m.predict[0], cat([a, b], 1)))
    rows, columns = torch.meshgrid(torch.arange(8.0), torch.arange(12.0), indexing="ij")

    def moved(image, shifts):
        pairs = zip(image.chunk(2), shifts.chunk(2), strict=True)
        return cat(
            [
                bilinear(half, columns + dx / 12 * 11 / 2, rows + dy / 8 * 7 / 2, "zeros")
                for half, (dx, dy) in pairs
            ]
        )

    for n, actual in enumerate(m(x, coarse)):
        p = predicted[n]
        close(actual, moved(b[n], p[4:8]) * (1 + p[8].tanh()) + moved(a[n], p[:4]) * (1 + p[9].tanh()))


def test_drb_and_its_single_kernel(x):
    m = disturbed(parts.DRB(32))
    assert [branch.conv.kernel_size[0] for branch in m.branches] == [7, 5, 3, 3]
    expected = sum(cb(branch, x, dilation=d) for branch, d in zip(m.branches, [1, 1, 2, 3], strict=True))
    close(m(x), expected)
    close(conv(m.fused(), x), expected)


def test_adaptive_fusion(x):
    m = disturbed(AdaptiveFusion({2: 8, 4: 32, 5: 16}, 4))
    fine, coarse = torch.randn(2, 8, 32, 48), torch.randn(2, 16, 4, 6)
    maps = [
        cbs(m.align["2"], fine, stride=4, padding=0),
        x,
        F.interpolate(cbs(m.align["5"][0], coarse), (8, 12), mode="bilinear", align_corners=False),
    ]
    weights = conv(m.weigh, cat([cbs(m.votes[i], maps[i]) for i in range(3)], 1)).softmax(1)
    close(m({2: fine, 4: x, 5: coarse}), cbs(m.merge, sum(weights[:, [i]] * maps[i] for i in range(3))))


def test_residual_stack(x):
    m, y = disturbed(parts.ResidualStack(32)), x
    for first, second in m.units:
        y = F.silu(y + cb(second, cbs(first, y)))
    close(m(x), y)


def test_lmfn_rounds_read_the_values_from_before_the_round():
    widths = {2: 16, 3: 32, 4: 64, 5: 128}
    block = partial(parts.C2fBlock, unit=parts.DRBUnit)
    m = disturbed(parts.AFPN(widths, [2, 3, 4, 5], parts.C2fFamily(0.125, 0.33), block))
    c = {level: torch.randn(1, width, 64 >> level, 64 >> level) for level, width in widths.items()}
    maps = {level: dsc(m.entries[str(level)], c[level]) for level in c}
    for nodes, members in zip(m.rounds, [(2, 3), (2, 3, 4), (2, 3, 4, 5)], strict=True):
        before = {level: maps[level] for level in members}
        for level in members:
            fusion, c2f = nodes[str(level)]
            y0, y1 = cbs(c2f.split, fusion(before)).chunk(2, 1)
            dense, drb = c2f.units[0]
            maps[level] = cbs(c2f.merge, cat([y0, y1, drb(cbs(dense, y1))], 1))
    close(m(c), {level: cbs(m.exits[str(level)], maps[level]) for level in c})


def test_dflm_downsamples_without_an_activation(x):
    m = disturbed(parts.Yolov8Backbone(parts.C2fFamily(0.25, 0.33), parts.SPPF, downsample="depthwise"))
    close(m.stages["3"][0](x), cb(m.stages["3"][0], x, stride=2))


def test_hgnet_stem():
    m, images = disturbed(HGStem(16, 24)), torch.randn(1, 3, 16, 16)
    x = F.pad(cbr(m.entry, images, stride=2), (0, 1, 0, 1))
    paths = [F.max_pool2d(x, 2, 1), cbr(m.expand, F.pad(cbr(m.squeeze, x), (0, 1, 0, 1)))]
    close(m(images), cbr(m.merge[1], cbr(m.merge[0], cat(paths, 1), stride=2)))


def test_light_hgnet_block(x):
    m = disturbed(HGBlock(32, 8, 32, light=True, shortcut=True))
    y1 = cbr(m.first[1], cb(m.first[0], x))
    y2 = cbr(m.second[1], cb(m.second[0], y1))
    close(m(x), x + cbr(m.merge[1], cbr(m.merge[0], cat([x, y1, y2], 1))))
