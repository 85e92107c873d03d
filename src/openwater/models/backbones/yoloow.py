"""YoloOW's backbone."""

from collections.abc import Callable, Sequence

from torch import nn

from openwater.models.backbones.staged import StagedBackbone
from openwater.models.blocks.conv import ConvNorm
from openwater.models.blocks.rep import FadingReLU, RepConv
from openwater.models.blocks.split import Unit
from openwater.models.blocks.yoloow import RepAggregation
from openwater.models.family import Family
from openwater.signatures import signature

# level: nominal width after the strided layer, inside the block and after it
STAGES = {2: (64, 64, 256), 3: (128, 128, 512), 4: (256, 256, 1024), 5: (1024, 256, 1024)}


class YoloOWBackbone(StagedBackbone):
    """The pooling block halves the width. One that takes no `in_channels` gets a CBS1 to do that for it."""

    def __init__(
        self,
        family: Family,
        pooling: Callable[..., nn.Module],
        unit: Unit | None = None,
        attention: Unit | None = None,
        attention_levels: Sequence[int] = (3, 4, 5),
    ) -> None:
        channels = {1: family.channels(32)}
        stages = {1: nn.Sequential(RepConv(3, channels[1], 3, 2, activation=FadingReLU))}
        for level, widths in STAGES.items():
            strided, hidden, channels[level] = map(family.channels, widths)
            stages[level] = nn.Sequential(
                RepConv(channels[level - 1], strided, 3, 2),
                RepAggregation(strided, channels[level], hidden, unit=unit),
            )
        wide, channels[5] = channels[5], family.channels(512)
        if "in_channels" in signature(pooling).parameters:
            stages[5].append(pooling(channels[5], in_channels=wide))
        else:
            stages[5].extend([ConvNorm(wide, channels[5]), pooling(channels[5])])
        super().__init__(stages, channels, attention, attention_levels)
