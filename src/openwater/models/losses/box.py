"""Box losses. Each maps predicted and true boxes (…, 4), in pixels, to one loss per pair."""

from torch import Tensor, nn
from torch.nn import functional as F

from openwater.boxes import complete_iou


class CIoULoss(nn.Module):
    def forward(self, predicted: Tensor, target: Tensor) -> Tensor:
        return 1 - complete_iou(predicted, target)


def distribution_focal_loss(logits: Tensor, distances: Tensor) -> Tensor:
    """The sides' mean cross-entropy of (…, 4, bins) against the two bins around each distance (…, 4)."""
    distances = distances.clamp(0, logits.shape[-1] - 1.01)[..., None]
    below = distances.long()
    log_probabilities = F.log_softmax(logits, -1)
    between = log_probabilities.gather(-1, below).lerp(
        log_probabilities.gather(-1, below + 1), distances - below
    )
    return -between.mean((-2, -1))
