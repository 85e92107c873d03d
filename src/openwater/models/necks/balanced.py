"""Libra R-CNN's balanced feature pyramid (Pang et al., 2019; arXiv 1904.02701)."""

from torch import Tensor, nn
from torch.nn import functional as F

from openwater.models.blocks.attention import NonLocal
from openwater.models.contract import Pyramid


class BalancedPyramid(nn.Module):
    """Averages all levels at the middle one's size, refines the mean, and adds it back to each."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.refine = NonLocal(channels)

    def forward(self, maps: Pyramid) -> Pyramid:
        middle = sorted(maps)[len(maps) // 2]
        gathered = [_resized(x, middle - level, like=maps[middle]) for level, x in maps.items()]
        balanced = self.refine(sum(gathered) / len(gathered))
        return {level: x + _resized(balanced, level - middle, like=x) for level, x in maps.items()}


def _resized(x: Tensor, levels_up: int, like: Tensor) -> Tensor:
    if levels_up >= 0:
        return F.max_pool2d(x, 2**levels_up, ceil_mode=True)
    # A coarse map's last row and column may reach beyond the image.
    return F.interpolate(x, scale_factor=2**-levels_up)[..., : like.shape[2], : like.shape[3]]
