"""RT-DETR's loss, against the transformers library's."""

import torch
from models.plain_assignment import K, assert_same_losses
from support import disturbed
from torchvision.ops import box_convert

from openwater import parts


def test_rtdetrs_loss_is_the_librarys(targets, monkeypatch):
    from transformers import RTDetrConfig
    from transformers.loss.loss_rt_detr import RTDetrForObjectDetectionLoss

    targets.boxes[:, 4] = 0  # the library knows no ignore regions
    head, seen = disturbed(parts.RTDetrHead({4: 32, 5: 32}, K, queries=30, denoising=25)).train(), {}
    for name in ("run_decoder", "_noised"):
        method = getattr(head, name)
        monkeypatch.setattr(head, name, lambda *given, n=name, m=method: seen.setdefault(n, m(*given)))
    maps = {4: torch.randn(2, 32, 10, 10, requires_grad=True), 5: torch.randn(2, 32, 5, 5)}
    outputs = head(maps)
    found = head.loss(outputs, targets)

    boxes, logits = (torch.stack(values, 1) for values in zip(*seen["run_decoder"], strict=True))
    objects = [
        {"boxes": box_convert(own[labels >= 0], "xyxy", "cxcywh") / 160, "class_labels": labels[labels >= 0]}
        for own, labels in zip(*targets[:2], strict=True)
    ]
    selected, groups = (outputs.classes, outputs.box_logits.sigmoid()), seen["_noised"][3]
    assert groups["dn_num_group"] == 2
    _, terms, _ = RTDetrForObjectDetectionLoss(
        logits[:, -1],
        objects,
        "cpu",
        boxes[:, -1],
        RTDetrConfig(num_labels=K),
        logits,
        boxes,
        *selected,
        groups,
    )
    expected = {
        ours: sum(value for name, value in terms.items() if name.startswith(theirs))
        for ours, theirs in {"box": "loss_giou", "l1": "loss_bbox", "class": "loss_vfl"}.items()
    }
    assert_same_losses(found, expected, [maps[4], head.label_embeddings])


def test_rtdetrs_queries_cannot_see_the_noised_objects(targets, monkeypatch):
    head, seen = disturbed(parts.RTDetrHead({5: 32}, K)), []
    outputs, run = head({5: torch.randn(2, 32, 5, 5)}), head.run_decoder
    alone = run(outputs, outputs.queries, outputs.box_logits)[-1]
    monkeypatch.setattr(head, "run_decoder", lambda *given: seen.append(run(*given)) or seen[-1])
    head.loss(outputs, targets)
    assert seen[0][-1][0].shape[1] > 25
    torch.testing.assert_close(tuple(values[:, -25:] for values in seen[0][-1]), alone, rtol=1e-4, atol=1e-4)
