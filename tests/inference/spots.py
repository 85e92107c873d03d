"""A user's own detector whose right answers are known: it boxes the red pixels, and the green ones."""

import json

import cv2
import numpy as np
import torch
from torch import nn

from openwater.cli.main import main
from openwater.inference.weights import ModelCard, save_weights
from openwater.models.build import build_detector
from openwater.models.contract import Head
from openwater.models.heads.nms import suppress

CLASSES = ("swimmer", "boat")  # red, green
TRUST = f"trust=[{__name__}]"
WATER = 40


class Colours(nn.Module):
    def __init__(self, pooling):
        super().__init__()
        self.channels = {0: 2}
        self.mix = nn.Conv2d(3, 2, 1, bias=False)
        self.mix.weight.data = torch.tensor([[1.0, -1, 0], [-1, 1, 0]]).view(2, 3, 1, 1)
        self.pooling = pooling(2)

    def forward(self, images):
        return {0: self.pooling(self.mix(images))}


class Clamp(nn.Module):
    def __init__(self, channels):
        super().__init__()

    def forward(self, x):
        return x.relu()


class Through(nn.Module):
    def __init__(self, in_channels):
        super().__init__()
        self.channels = in_channels

    def forward(self, features):
        return features


class Drifting(Through):
    """Exports without complaint, as something else."""

    def forward(self, features):
        return {0: features[0] * 0.5} if torch.compiler.is_exporting() else features


class Branching(Through):
    """Cannot be traced."""

    def forward(self, features):
        return features if features[0].sum() > 0 else {0: features[0] + 1}


class Extent(Head):
    """One box for each class, around whatever is over half of the peak. The peak is its score."""

    def __init__(self, in_channels, num_classes, class_width, nms_iou=0.7):
        super().__init__()
        self.nms_iou = nms_iou

    def forward(self, features):
        return features[0].float()

    def decode(self, maps):
        peaks = maps.amax((2, 3))
        sides = []
        for profile in (maps.amax(2), maps.amax(3)):
            is_lit, place = profile > peaks[..., None] / 2 + 0.01, torch.arange(profile.shape[2]).float()
            sides.append((torch.where(is_lit, place, 1e4).amin(2), torch.where(is_lit, place + 1, 0).amax(2)))
        (left, right), (top, bottom) = sides
        boxes = torch.stack([left.minimum(right), top.minimum(bottom), right, bottom], 2)
        return boxes, peaks[..., None] * torch.eye(2)

    def select(self, boxes, scores, min_score, limit):
        return [suppress(*image, min_score, limit, self.nms_iou) for image in zip(boxes, scores, strict=True)]

    def loss(self, outputs, targets):
        raise NotImplementedError("It is not trained.")


def write_weights(path, neck="Through", classes=CLASSES, **card):
    names = {"backbone": "Colours", "pooling": "Clamp", "neck": neck, "head": "Extent"}
    architecture = {part: {"_target_": f"{__name__}.{name}"} for part, name in names.items()}
    architecture["head"]["nms_iou"] = 0.7
    state = build_detector(architecture, 2).state_dict()
    save_weights(path, state, ModelCard(architecture, classes, 128, **card))
    return path


def scene(size=(256, 144), swimmer=(40, 60, 60, 72), boat=None, score=0.8):
    """RGB water with a red box, a green one, or both."""
    image = np.full((size[1], size[0], 3), WATER, np.uint8)
    for channel, box in enumerate((swimmer, boat)):
        if box:
            image[box[1] : box[3], box[0] : box[2], channel] = WATER + round(255 * score)
    return image


def write_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, image[..., ::-1])[1].tobytes())
    return path


def write_video(path, images, codec="MJPG"):
    writer = None
    for image in images:
        writer = writer or cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, image.shape[1::-1])
        writer.write(np.ascontiguousarray(image[..., ::-1]))
    writer.release()
    return path


def write_data(root, frames=12, categories=((7, "boat"), (3, "swimmer"))):
    """COCO train, val and unlabelled test splits. Swimmer number n scores 0.8 − 0.05 n."""
    ids = {name: key for key, name in categories}
    (root / "annotations").mkdir(parents=True)
    for split, stem in {"train": "train", "val": "val", "test": "test_nogt"}.items():
        images, annotations = [], []
        for number in range(frames):
            size, top = (256, 144) if number % 3 else (192, 256), {"train": 10, "val": 50, "test": 30}[split]
            boxes = {
                "swimmer": (10 + 8 * number, top, 34 + 8 * number, top + 20),
                "boat": (100, 100, 160, 130),
            }
            key, name = 100 + number, f"{split}{number}.png"
            write_image(root / "images" / split / name, scene(size, **boxes, score=0.8 - 0.05 * number))
            images.append({"id": key, "file_name": name, "width": size[0], "height": size[1]})
            annotations += [
                {"image_id": key, "category_id": ids[kind], "bbox": [x0, y0, x1 - x0, y1 - y0]}
                for kind, (x0, y0, x1, y1) in boxes.items()
                if split != "test" and kind in ids
            ]
        labels = {
            "images": images,
            "annotations": [annotation | {"id": key} for key, annotation in enumerate(annotations, 1)],
            "categories": [{"id": key, "name": name} for key, name in categories],
        }
        (root / "annotations" / f"instances_{stem}.json").write_text(json.dumps(labels))
    return root


def command(name, /, **settings):
    """The exit status of a command that trusts this module."""
    return main([name, TRUST, *(f"{key.replace('__', '.')}={value}" for key, value in settings.items())])
