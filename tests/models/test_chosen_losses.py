"""Box and class losses that the user chooses or writes: the equations, padding, and what is refused."""

import math

import pytest
import torch
from models.test_yolo_family_losses import CHANNELS, CLASSES, COLUMNS, ROWS, crowd
from support import settings
from torch import nn
from torch.nn import functional as F
from torchvision.ops import box_iou, sigmoid_focal_loss
from training.test_every_part_is_fast import waits_of

from openwater import parts
from openwater.boxes import iou, sizes
from openwater.building import build
from openwater.errors import OpenwaterError
from openwater.models.losses.calling import check_box_loss, check_class_loss
from openwater.training.step import pad_targets

BOX_HEADS = ["yolov8", "yolov10", "tood", "varifocalnet"]
CLASS_HEADS = ["yolov8", "yolov10", "yolox", "yoloow"]


def head(name, *keys, **own):
    torch.manual_seed(0)
    return build(settings(f"head={name}", *keys)["head"], _partial_=True)(CHANNELS, CLASSES, **own)


def features():
    torch.manual_seed(1)
    return {level: torch.randn(3, 8, ROWS >> level, COLUMNS >> level) for level in CHANNELS}


def losses(head, targets=None):
    return head.loss(head(features()), targets or crowd(0))


def gradients(head, term):
    return torch.autograd.grad(losses(head)[term], list(head.parameters()), materialize_grads=True)


def plain(predicted, target):
    return 1 - iou(predicted, target)


def entropy(logits, targets):
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def over_the_mean(predicted, target):
    error = plain(predicted, target)
    return error / error.detach().mean()


def over_the_positives_mean(predicted, target, is_positive):
    error = plain(predicted, target)
    return error * is_positive.sum() / (error.detach() * is_positive).sum()


class RunningMean(nn.Module):
    """As Wise-IoU is usually written, with a mean so slow that one batch hardly moves it."""

    def __init__(self, delay=0):
        super().__init__()
        self.delay, self.calls = delay, 0
        self.register_buffer("mean", torch.ones(()))

    def forward(self, predicted, target):
        error, self.calls = plain(predicted, target), self.calls + 1
        self.mean.lerp_(error.detach().mean(), 1e-4)
        return error / self.mean if self.calls > self.delay else error


class SharedMean(nn.Module):
    mean = 1.0

    def forward(self, predicted, target):
        error = plain(predicted, target)
        SharedMean.mean += 1e-4 * (error.mean().item() - SharedMean.mean)
        return error / SharedMean.mean


class KeepsItsLastLosses(nn.Module):
    def forward(self, predicted, target):
        self.last = plain(predicted, target).detach()
        return plain(predicted, target)


MISLED = {
    "batch mean": over_the_mean,
    "running mean": RunningMean(),
    "used later": RunningMean(delay=1000),
    "class attribute": SharedMean(),
    "largest target": lambda a, b: (a - b).abs().sum(-1) / b.max(),
    "number of places": lambda a, b: plain(a, b) / a.numel(),
    "gradient alone": lambda a, b: plain(a, b) + (a - a.detach()).sum(-1) * b.mean(),
    "mask unused": lambda a, b, is_positive: over_the_mean(a, b),
}


@pytest.mark.parametrize("name", MISLED)
def test_a_box_loss_that_padding_would_mislead_is_refused(name):
    with pytest.raises(OpenwaterError, match=r"misled by padding.*is_positive"):
        check_box_loss(MISLED[name])


@pytest.mark.parametrize(
    "loss",
    [
        *(plain, over_the_positives_mean, KeepsItsLastLosses(), parts.WiseIoULoss(weighted=True)),
        *(parts.CIoULoss(), parts.GIoULoss(), parts.WassersteinLoss()),
        lambda a, b, power=3: 1 - iou(a, b) ** power,
    ],
)
def test_a_sound_box_loss_passes_and_the_check_leaves_no_trace(loss):
    random_state = torch.get_rng_state()
    check_box_loss(loss)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert getattr(loss, "mean_error", 1) == 1


@pytest.mark.parametrize("name", BOX_HEADS)
def test_every_head_refuses_a_wrong_box_loss(name):
    with pytest.raises(OpenwaterError, match="misled by padding"):
        head(name, box_loss=over_the_mean).check_losses()
    for wrong in (lambda a, b: plain(a, b).mean(), lambda a, b: plain(a, b)[..., None], lambda a, b: (a, b)):
        with pytest.raises(OpenwaterError, match="one loss for each pair of boxes"):
            losses(head(name, box_loss=wrong))
    with pytest.raises(OpenwaterError, match=r"is_positive and weights.*\(a, b, mask\)"):
        losses(head(name, box_loss=lambda a, b, mask: plain(a, b)))
    with pytest.raises(OpenwaterError, match="no gradient"):
        head(name, box_loss=lambda a, b: plain(a, b).detach()).check_losses()


@pytest.mark.parametrize("name", BOX_HEADS)
def test_the_mask_marks_real_pairs_so_padding_changes_nothing(name):
    targets, seen = crowd(0), []

    def noting(predicted, target, is_positive, weights):
        seen.append(target[is_positive])
        assert not weights[~is_positive].any()
        assert (sizes(target) > 0).all()
        return weights * over_the_positives_mean(predicted, target, is_positive)

    expected = losses(head(name, box_loss=over_the_positives_mean))
    padded = losses(head(name, box_loss=noting), pad_targets(targets, 64, targets.footprint))
    torch.testing.assert_close(padded, expected)
    assert expected["box"] > 0
    objects = targets.boxes[targets.labels >= 0]
    assert (torch.cat(seen)[:, None] == objects).all(2).any(1).all()


@pytest.mark.parametrize("epoch", [0, 4])
def test_toods_box_loss_sees_one_assignment_a_step(epoch):
    calls = []
    tood = head("tood", box_loss=lambda a, b: calls.append(a) or plain(a, b))
    tood.begin_epoch(epoch, 12)
    losses(tood)
    assert len(calls) == 1


def test_wise_iou_v3_in_the_head_follows_the_equations():
    yolo, targets = head("yolov8", "box_loss=wise_iou", "head.box_loss.half_life=1"), crowd(0)
    outputs = yolo(features())
    outputs = outputs._replace(sides=(torch.randn_like(outputs.sides) - torch.arange(16)).requires_grad_())
    boxes, _ = yolo.decode(outputs)
    anchors, quality, is_positive = yolo.assigner(boxes, outputs.classes, outputs.grids, targets)
    image, slot, _ = is_positive.nonzero(as_tuple=True)
    predicted, truth = boxes[image, anchors[is_positive]], targets.boxes[image, slot]
    errors = 1 - box_iou(predicted, truth).diagonal()
    mean, expected = (1 + errors.mean().item()) / 2, 0
    for a, b, error, weight in zip(predicted, truth, errors, quality[is_positive], strict=True):
        hull = math.dist(torch.minimum(a, b)[:2].tolist(), torch.maximum(a, b)[2:].tolist())
        distance, beta = ((a - b)[:2] + (a - b)[2:]).norm() / 2, error.item() / mean
        expected += weight * error * torch.exp(distance**2 / hull**2) * beta / (3 * 1.9 ** (beta - 3))
    both = yolo.loss(outputs, targets)["box"], 7.5 * expected / quality.sum()
    torch.testing.assert_close(*both)
    torch.testing.assert_close(*(torch.autograd.grad(one, outputs.sides) for one in both))


@pytest.mark.parametrize("name", CLASS_HEADS)
def test_chosen_cross_entropy_is_each_heads_own(name):
    own, chosen = head(name), head(name, "class_loss=cross_entropy")
    torch.testing.assert_close(losses(chosen), losses(own))
    torch.testing.assert_close(gradients(chosen, "class"), gradients(own, "class"), rtol=1e-3, atol=1e-5)
    doubled = head(name, class_loss=lambda logits, targets: 2 * entropy(logits, targets))
    torch.testing.assert_close(losses(doubled)["class"], 2 * losses(own)["class"])


def test_focal_and_varifocal_losses_follow_the_equations():
    logits, hard = 3 * torch.randn(200, 3), (torch.rand(200, 3) < 0.3).float()
    p, q = logits.sigmoid(), hard * torch.rand(200, 3)
    cross = -q * F.logsigmoid(logits) - (1 - q) * F.logsigmoid(-logits)
    torch.testing.assert_close(
        parts.FocalLoss(1.5, 0.25)(logits, hard), sigmoid_focal_loss(logits, hard, 0.25, 1.5)
    )
    torch.testing.assert_close(parts.FocalLoss()(logits, q), (q - p) ** 2 * cross)
    expected = torch.where(q > 0, q * cross, -0.6 * p**1.5 * F.logsigmoid(-logits))
    torch.testing.assert_close(parts.VarifocalLoss(0.6, 1.5)(logits, q), expected)


@pytest.mark.parametrize("kind", [parts.FocalLoss, parts.VarifocalLoss])
def test_certain_answers_have_finite_gradients(kind):
    logits = torch.tensor([-200.0, 200, -200, 200], requires_grad=True)
    kind(gamma=0.5)(logits, torch.tensor([0.0, 1, 1, 0])).sum().backward()
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize("kind", [parts.CrossEntropyLoss, parts.FocalLoss, parts.VarifocalLoss])
def test_class_weights_go_by_name(kind):
    logits, targets, loss = torch.randn(9, 3), torch.rand(9, 3), kind(class_weights={"Buoy": 3, 7: 0.5})
    with pytest.raises(OpenwaterError, match="name_classes"):
        loss(logits, targets)
    with pytest.raises(OpenwaterError, match="Did you mean buoys"):
        loss.name_classes(["7", "boat", "buoys"])
    loss.name_classes(["7", "boat", "BUOY"])
    torch.testing.assert_close(loss(logits, targets), kind()(logits, targets) * torch.tensor([0.5, 1, 3]))
    assert not loss.state_dict()
    for wrong in ([1, 2, 3], {"buoy": -1}, {"buoy": "two"}, {"buoy": 1, "Buoy": 2}):
        with pytest.raises(OpenwaterError, match="class_weights"):
            kind(class_weights=wrong).name_classes(["buoy"])


@pytest.mark.parametrize("name", CLASS_HEADS)
def test_every_head_refuses_a_wrong_class_loss(name):
    with pytest.raises(OpenwaterError, match="one loss for each logit"):
        losses(head(name, class_loss=nn.BCEWithLogitsLoss()))
    with pytest.raises(OpenwaterError, match=r"misled by padding.*is_counted"):
        head(name, class_loss=lambda x, q: entropy(x, q) / x.sigmoid().mean()).check_losses()


def test_a_class_loss_with_the_mask_passes():
    def masked(logits, targets, is_counted):
        return entropy(logits, targets) / logits.sigmoid()[is_counted].mean()

    for loss in (masked, nn.BCEWithLogitsLoss(reduction="none"), parts.FocalLoss(), parts.VarifocalLoss()):
        for classes in (1, 5):
            check_class_loss(loss, classes)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        *((name, "box_loss=wise_iou") for name in BOX_HEADS),
        *((name, "class_loss=focal") for name in CLASS_HEADS),
        ("yolov8", "class_loss=varifocal"),
    ],
)
def test_no_chosen_loss_waits_for_the_device(name, key):
    own, inputs, targets = head(name, key), features(), crowd(0)
    own.check_losses()
    assert waits_of(lambda: sum(own.loss(own(inputs), targets).values()).backward()) == []
