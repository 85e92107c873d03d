"""The comparison YOLOs' blocks and wirings, recomputed from their equations."""

import pytest
import torch
from models.test_equations import bn, cb, cbr, cbs, close, conv, gap, pools
from support import detector, disturbed
from torch import cat, sigmoid
from torch.nn import functional as F

from openwater import parts
from openwater.models.blocks.implicit import ImplicitPredictor
from openwater.models.blocks.snake import Snake
from openwater.models.detector import begin_epoch

pytestmark = pytest.mark.usefixtures("without_gradients")
SLOPE = 0.3


def traced(name):
    """A narrow model in epoch 3 of 10, its input, and its backbone's and neck's maps."""
    model = disturbed(detector(f"experiment={name}", "model.width=0.125"))
    begin_epoch(model, 3, 10)
    images = torch.randn(1, 3, 64, 96)
    # Fresh maps: by the end of an untrained backbone, little of the image is left to tell wirings apart.
    c = {level: torch.randn(1, n, 64 >> level, 96 >> level) for level, n in model.backbone.channels.items()}
    return model.backbone.stages, model.neck, c | {0: images}, model.neck(c)


def up(x):
    return x.repeat_interleave(2, 2).repeat_interleave(2, 3)


def join(*maps):
    return cat(maps, 1)


def rep(m, x, stride=1):
    return cb(m.branches[0], x, stride=stride) + cb(m.branches[1], x, stride=stride)


def csp(m, x, shortcut, first=cbs):
    u = cbs(m.deep[0], x)
    for unit in m.deep[1:]:
        u = u * shortcut + cbs(unit.layers[1], first(unit.layers[0], u))
    return cbs(m.merge, join(u, cbs(m.direct, x)))


def shell(m, x, unit):
    steps = list(cbs(m.split, x).chunk(2, 1))
    for one in m.units:
        steps.append(unit(one, steps[-1]))
    return cbs(m.merge, join(*steps))


def test_yolov5_and_yolox_backbones():
    s, _, c, _ = traced("yolov5s")
    close(s["1"](c[0]), cbs(s["1"][0], c[0], stride=2, padding=2))
    close(s["5"](c[4]), s["5"][2](csp(s["5"][1], cbs(s["5"][0], c[4], stride=2), shortcut=True)))

    s, _, c, _ = traced("yolox_s")
    by_rows = F.pixel_unshuffle(c[0], 2).unflatten(1, (3, 4))
    close(s["1"](c[0]), cbs(s["1"][1], join(*(by_rows[:, :, corner] for corner in (0, 2, 1, 3)))))
    close(s["3"](c[2]), csp(s["3"][1], cbs(s["3"][0], c[2], stride=2), shortcut=True))
    close(s["5"](c[4]), csp(s["5"][2], s["5"][1](cbs(s["5"][0], c[4], stride=2)), shortcut=False))


def chain(m, x):
    for layer in m:
        x = cbr(layer, x)
    return x


def transposed(m, x):
    return (
        F.pixel_shuffle(torch.einsum("bchw,coij->boijhw", x, m.weight).flatten(1, 3), 2)
        + m.bias[:, None, None]
    )


@pytest.mark.parametrize(
    ("name", "layer", "block", "upsample"),
    [
        ("yolov5s", cbs, lambda m, x: csp(m, x, False), lambda _, x: up(x)),
        ("yolov6n", cbr, chain, transposed),
    ],
)
def test_narrowed_necks(name, layer, block, upsample):
    _, m, c, found = traced(name)
    (to4, to3), (out4, out5) = m.top_down, m.bottom_up
    n5 = layer(m.narrowing[0], c[5])
    n4 = layer(m.narrowing[1], block(to4.block, join(upsample(to4.resize, n5), c[4])))
    p3 = block(to3.block, join(upsample(to3.resize, n4), c[3]))
    p4 = block(out4.block, join(layer(out4.resize, p3, stride=2), n4))
    p5 = block(out5.block, join(layer(out5.resize, p4, stride=2), n5))
    close(found, {3: p3, 4: p4, 5: p5})


def test_yolov9():
    def gelan(m, x):
        return shell(m, x, lambda one, y: cbs(one[1], csp(one[0], y, True, lambda *a: F.silu(rep(*a)))))

    def down(m, x):
        mean = (x[..., 1:, 1:] + x[..., :-1, 1:] + x[..., 1:, :-1] + x[..., :-1, :-1]) / 4
        return cbs(m[1], mean, stride=2)

    s, m, c, p = traced("yolov9t")
    close(s["2"](c[1]), shell(s["2"][1], cbs(s["2"][0], c[1], stride=2), lambda one, y: cbs(one[0], y)))
    close(s["3"](c[2]), gelan(s["3"][1], down(s["3"][0], c[2])))
    close(p[5], gelan(m.bottom_up[1].block, join(down(m.bottom_up[1].resize, p[4]), c[5])))


def test_yolov10():
    def cib(m, x):
        a, b, large, d, e = m.layers
        return x + cbs(e, cbs(d, F.silu(rep(large, cbs(b, cbs(a, x))))))

    def down(m, x):
        return cb(m[1], cbs(m[0], x), stride=2)

    s, m, c, p = traced("yolov10s")
    strided, block, sppf, psa = s["5"]
    assert (type(sppf), type(psa)) == (parts.SPPF, parts.C2PSA)
    close(s["5"](c[4]), psa(sppf(shell(block, down(strided, c[4]), cib))))
    close(p[5], shell(m.bottom_up[1].block, join(down(m.bottom_up[1].resize, p[4]), c[5]), cib))


def test_yolo_remote():
    _, m, c, found = traced("yolo_remote")
    (to4, to3), (out4, out5), (w1, _, w2) = m.top_down, m.bottom_up, m.entry.gate
    joined = join(up(c[5] * sigmoid(conv(w2, F.relu(conv(w1, gap(c[5])))))), c[4])
    p3 = to3.block(join(up(to4.block(joined)), c[3]))
    p4 = out4.block(join(out4.resize(p3), joined))
    close(found, {3: p3, 4: p4, 5: out5.block(join(out5.resize(p4), c[5]))})


def test_yoloow():
    def aggregation(m, x, is_merge):
        u, v = cbs(m.u, x), cbs(m.v, x)
        y1 = F.leaky_relu(rep(m.chain[0], v), SLOPE)
        y2 = F.silu(rep(m.chain[1], y1))
        y3 = F.leaky_relu(rep(m.chain[2], y2), SLOPE)
        y4 = F.silu(rep(m.chain[3], y3))
        return cbs(m.merge, join(y4, y3, y2, y1, v, u) if is_merge else join(y4, y2, v, u))

    def top_down(node, fine, middle, coarse):
        m = node.junction
        three = join(F.max_pool2d(cbs(m.finer, fine), 1, 2), cbs(m.own, middle), up(cbs(m.coarser, coarse)))
        return aggregation(node.block, three, True)

    s, m, c, found = traced("yoloow")
    close(s["1"](c[0]), F.leaky_relu(rep(s["1"][0], c[0], 2), SLOPE))
    close(s["3"](c[2]), aggregation(s["3"][1], F.silu(rep(s["3"][0], c[2], 2)), False))
    (to4, to3), (out4, out5) = m.top_down, m.bottom_up
    n4 = top_down(to4, c[3], c[4], c[5])
    p3 = top_down(to3, c[2], c[3], n4)
    p4 = aggregation(out4.block, join(cbs(out4.resize, p3, stride=2), n4), True)
    p5 = aggregation(out5.block, join(cbs(out5.resize, p4, stride=2), c[5]), True)
    close(found, {3: p3, 4: p4, 5: p5})


def test_sppc(x):
    m = disturbed(parts.SPPC(16, in_channels=32))
    z = cbs(m.before[2], cbs(m.before[1], cbs(m.before[0], x)))
    close(m(x), cbs(m.merge, join(cbs(m.after[1], cbs(m.after[0], join(z, *pools(z)))), cbs(m.direct, x))))


@pytest.mark.parametrize("groups", [1, 32])
def test_rep_with_identity_and_its_merged_form(x, groups):
    m = disturbed(parts.RepConv(32, 32, identity=True, groups=groups))
    merged = m.fused()
    close([m(x), merged(x)], [F.silu(rep(m, x) + bn(m.identity, x))] * 2)


def test_implicit_predictor(x):
    m = ImplicitPredictor(32, anchors=3, num_classes=2)
    shifted = x + m.shift.value[:, None, None]
    expected = [
        (torch.einsum("bchw,rac->bhwra", shifted, rows.weight) + rows.bias) * rows.scale.value
        for rows in (m.geometry, m.classes)
    ]
    close([m(x), m.fused()(x)], [cat(expected, 3).flatten(3).permute(0, 3, 1, 2)] * 2)


@pytest.mark.parametrize("vertical", [False, True])
def test_snake(x, vertical):
    m = disturbed(Snake(32, 8, vertical))
    offsets = bn(m.offsets[1], conv(m.offsets[0], x)).tanh()
    if vertical:  # a horizontal snake on the transposed map
        x, offsets = x.mT, offsets[:, 3:].mT

    def shifted(rows, columns):
        return F.pad(x, [1] * 4).roll((-rows, -columns), (2, 3))[..., 1:-1, 1:-1]

    def tap(column, dy):
        return sum((1 - (dy - row).abs()).clamp(min=0) * shifted(row, column) for row in (-1, 0, 1))

    y = conv(m.line, join(tap(-1, offsets[:, :1]), x, tap(1, offsets[:, 2:3])))
    y = F.silu(F.group_norm(y, 2, m.norm.weight, m.norm.bias))
    close(m(x.mT).mT if vertical else m(x), y)


def test_multi_scale_attention(x):
    m = disturbed(parts.MultiScaleAttention(32, groups=8))
    expected = []
    for g in x.chunk(8, 1):
        gated = g * sigmoid(conv(m.strips, g.mean(3, True))) * sigmoid(conv(m.strips, g.mean(2, True)))
        u, v = F.instance_norm(gated, weight=m.norm.weight, bias=m.norm.bias), conv(m.local, g)
        expected.append(g * sigmoid((gap(u).softmax(1) * v + gap(v).softmax(1) * u).sum(1, True)))
    close(m(x), join(*expected))


def test_subtle_yolov8():
    def bottleneck(m, x):
        y, (plain, horizontal, vertical) = cbs(m.layers[0], x), m.layers[1].branches
        assert (horizontal.vertical, vertical.vertical) == (False, True)
        return x + cbs(m.layers[1].merge, join(cbs(plain, y), horizontal(y), vertical(y)))

    s, m, c, found = traced("subtle_yolov8")
    close(s["3"](c[2]), shell(s["3"][1], cbs(s["3"][0], c[2], stride=2), bottleneck))
    one, two, three, four, five, _ = *m.top_down, *m.bottom_up
    mixed1 = one.block(join(up(c[5]), c[4]))
    joined2 = join(up(one.attention(mixed1)), c[3])
    input3 = up(two.attention(two.block(joined2)))
    output3 = three.attention(three.block(join(input3, c[2])))
    mixed4 = four.block(join(cbs(four.resize, output3, stride=2), joined2))
    joined5 = join(cbs(five.resize, four.attention(mixed4), stride=2), mixed1)
    close(found, {2: join(input3, output3), 3: mixed4, 4: joined5})


def test_each_part_of_the_finest_level_has_its_own_branches(x):
    m = disturbed(parts.YoloHead({2: 24}, 5, finest_parts=[2, 1]))
    maps = [m.class_branches[0](x[:, :16]), m.class_branches[1](x[:, 16:24])]
    outputs = m({2: x[:, :24]})
    close(outputs.classes, cat([one.flatten(2).mT for one in maps], 1))
    assert outputs.grids == [(4, 8, 12)] * 2


def test_yolox_branches(x):
    m = disturbed(parts.YoloxHead({3: 32}, 5))
    level = m.branches[0]
    box, classes = (cbs(b, cbs(a, cbs(level.stem, x))) for a, b in (level.box_tower, level.class_tower))
    geometry = conv(level.box_and_objectness, box).flatten(2).mT
    close(m({3: x})[:3], (geometry[..., :4], geometry[..., 4], conv(level.classes, classes).flatten(2).mT))
