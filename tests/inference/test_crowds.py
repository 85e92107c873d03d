"""Everything that passes the thresholds is reported, however many there are."""

import numpy as np
import pytest
import torch
from inference import spots
from torchvision.ops import box_iou, nms

import openwater
from openwater.boxes import around
from openwater.errors import OpenwaterError
from openwater.inference.weights import ModelCard, save_weights
from openwater.models.build import build_detector
from openwater.models.heads.nms import SuppressingHead, suppress
from openwater.overlapping import overlapping_pairs


class Pixels(SuppressingHead):
    """Each red pixel is a swimmer, and each green one a boat."""

    def __init__(self, in_channels, num_classes, class_width, nms_iou):
        super().__init__()
        self.nms_iou = nms_iou

    def forward(self, features):
        return features[0]

    def decode(self, maps):
        corners = torch.cartesian_prod(*map(torch.arange, maps.shape[2:])).flip(1).float()
        return torch.cat([corners, corners + 1], 1).expand(len(maps), -1, -1), maps.flatten(2).mT

    def loss(self, outputs, targets):
        raise NotImplementedError("It is not trained.")


def predictor(folder, nms_iou=0.7, side=512, **options):
    names = {"backbone": "Colours", "pooling": "Clamp", "neck": "Through"}
    architecture = {part: {"_target_": f"{spots.__name__}.{name}"} for part, name in names.items()}
    architecture["head"] = {"_target_": f"{__name__}.Pixels", "nms_iou": nms_iou}
    card = ModelCard(architecture, spots.CLASSES, side, frame_side=side)
    save_weights(folder / "model.safetensors", build_detector(architecture, 2).state_dict(), card)
    return openwater.load(folder, trust=[spots.__name__, __name__], **options)


def beach(size):
    """Swimmers, and fewer boats that all score below them."""
    image = spots.scene(size, None)
    image[4::8, 4::8, 0], image[8::16, 8::16, 1] = 240, 140
    return image


@pytest.mark.parametrize("nms_iou", [0.7, 1.0])
@pytest.mark.parametrize(
    ("size", "views"), [((512, 256), {}), ((512, 256), {"flip": True, "tile": 256}), ((1536, 128), {})]
)
def test_a_crowd_is_reported_whole(tmp_path, nms_iou, size, views):
    names = predictor(tmp_path, nms_iou, views=views)(beach(size)).names
    area = size[0] * size[1]
    assert (names.count("swimmer"), names.count("boat")) == (area // 64, area // 256)


@pytest.mark.parametrize("size", [(512, 256), (1536, 128)], ids=["whole", "in pieces"])
def test_the_limit_is_reached_and_one_more_is_an_error(tmp_path, size):
    image, model = spots.scene(size, None), predictor(tmp_path, nms_iou=1.0)
    image.reshape(-1, 3)[:100_000, 0] = 240
    if size[0] == 512:
        assert len(model(image)) == 100_000
    else:  # a detection that touches a seam may be cut, so a solid sheet of them is not counted exactly
        image[..., 0] = 240
    image[-1, -1, 0] = 240
    with pytest.raises(OpenwaterError, match="over 100,000 detections"):
        model(image)


def scattered(count, extent):
    return around(torch.rand(count, 2) * extent, 5 + 60 * torch.rand(count, 2) ** 4).round()


@pytest.mark.parametrize("limit", [10, 900, 100_000])
def test_suppression_in_parts_equals_suppression_at_once(monkeypatch, limit):
    monkeypatch.setattr("openwater.models.heads.nms.CANDIDATES_AT_ONCE", 700)
    boxes, scores = scattered(2500, 200), torch.randperm(5000).view(-1, 2) / 5000 + 1e-4
    expected = (
        torch.cat([column[nms(boxes, column, 0.303)] for column in scores.T]).sort(descending=True).values
    )
    assert 900 < len(expected) < 4000
    assert torch.equal(suppress(boxes, scores, 0, limit, 0.303).scores, expected[:limit])


def test_overlapping_pairs_are_those_of_the_full_table():
    first, second = scattered(1500, 700), scattered(1000, 700)
    rows, columns, overlaps = overlapping_pairs(first, second, 0.0)
    table = torch.zeros(1500, 1000).index_put((rows, columns), overlaps, accumulate=True)
    np.testing.assert_allclose(table, box_iou(first, second), atol=1e-6)
