"""Whether a device computes in half precision, and whether a model still gives its fp32 answers in it."""

import logging
import math

import cv2
import numpy as np
import torch
from torch import Tensor

from openwater.boxes import sizes
from openwater.errors import first_line
from openwater.evaluation.metrics import MIN_SCORE
from openwater.hardware import choose_precision
from openwater.models.deployed import Forward, Outputs

log = logging.getLogger(__name__)

PROBE_SIZE = (1920, 128)  # a strip costs little, and has coordinates that half precision cannot hold
COMPARED, LEAST_AGREEING = 100, 0.9  # of the best boxes
# Rounding within the layers stays well inside these. Rounded coordinates do not.
BOX_PIXELS, BOX_RATIO, SCORE_RATIO = 0.25, 0.01, 0.2


def native_precision(device: torch.device) -> str:
    """GPUs before compute capability 7 have no tensor cores, and most are slower in fp16."""
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < (7, 0):
        return "fp32"
    return choose_precision("auto", device)


@torch.inference_mode()
def passes_check(precision: str, half: Forward, full: Forward, size: tuple[int, int] | None = None) -> bool:
    """Whether `half` agrees with `full`, which is in fp32. If not, one line says so."""
    probe = draw_probe(*size or PROBE_SIZE)
    try:
        outputs = half(probe)
        if any(values.dtype != torch.float32 for values in outputs):
            raise TypeError("its head does not decode in fp32")
        share = share_agreeing(outputs, full(probe))
    except Exception as error:  # a user's part may raise anything, and it need only work in fp32
        log.info(f"Computing in fp32, since this model fails the check in {precision}: {first_line(error)}.")
        return False
    if share < LEAST_AGREEING:
        log.info(f"Computing in fp32, since {1 - share:.0%} of this model's boxes differ in {precision}.")
    return share >= LEAST_AGREEING


def share_agreeing(outputs: Outputs, reference: Outputs) -> float:
    """Of the reference's best boxes, however faint, those that `outputs` has too.

    They may stand anywhere in it, since a head that ranks its proposals orders near ties otherwise.
    """
    (boxes, scores), (true_boxes, true_scores) = ((b[0].cpu(), s[0].cpu()) for b, s in (outputs, reference))
    if not _are_finite((boxes, scores)):
        return 0.0
    best, labels = true_scores.max(1)
    best, anchors = best.topk(min(COMPARED, len(best)))
    shifts = torch.cdist(true_boxes[anchors].float(), boxes.float(), math.inf)
    is_near = shifts <= BOX_PIXELS + BOX_RATIO * sizes(true_boxes[anchors]).amax(1, keepdim=True)
    changes = (scores.T[labels[anchors]] - best[:, None]).abs()
    return float((is_near & (changes <= SCORE_RATIO * (best[:, None] + MIN_SCORE))).any(1).float().mean())


def redoing_overflows(half: Forward, full: Forward) -> Forward:
    """No check covers every frame, and one that overflows fp16 would look like empty sea."""

    def forward(images: Tensor) -> Outputs:
        outputs = half(images)
        return outputs if _are_finite(outputs) else full(images)

    return forward


def _are_finite(outputs: Outputs) -> bool:
    return bool((outputs[0].sum() + outputs[1].sum()).isfinite())


def draw_probe(width: int, height: int) -> Tensor:
    """Water with things of many sizes and colours in it. A user's first frame may well be empty."""
    random = np.random.default_rng(0)
    waves = cv2.resize(random.normal(0, 8, (height // 4, width // 8)), (width, height))
    image = (waves[..., None] + (50, 90, 110)).astype(np.uint8)
    for _ in range(width * height // 4000 + 4):
        centre = random.integers((width, height)).tolist()
        radii = (2 ** random.uniform(1, 4) * random.uniform(1, 2, 2)).astype(int).tolist()
        cv2.ellipse(image, centre, radii, 0, 0, 360, random.integers(256, size=3).tolist(), cv2.FILLED)
    return torch.from_numpy(image)[None]
