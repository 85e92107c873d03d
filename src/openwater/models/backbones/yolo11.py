"""YOLO11's backbone."""

from collections.abc import Sequence

from torch import nn

from openwater.models.backbones.staged import StagedBackbone
from openwater.models.blocks.conv import ConvNorm
from openwater.models.blocks.psa import C2PSA
from openwater.models.blocks.split import C3k2, Conv, Unit
from openwater.models.family import Family

# level: nominal width after the strided layer and after the block, the block's expansion, whether it is deep
STAGES = {
    2: (128, 256, 0.25, False),
    3: (256, 512, 0.25, False),
    4: (512, 512, 0.5, True),
    5: (1024, 1024, 0.5, True),
}


class Yolo11Backbone(StagedBackbone):
    """`conv=ODConv` turns each C3k2 into MFEF-YOLO's C3k2_ODConv."""

    def __init__(
        self,
        family: Family,
        pooling: Unit,
        unit: Unit | None = None,
        conv: Conv = ConvNorm,
        attention: Unit | None = None,
        attention_levels: Sequence[int] = (3, 4, 5),
    ) -> None:
        repeats = family.repeats(2)
        channels = {1: family.channels(64)}
        stages = {1: nn.Sequential(ConvNorm(3, channels[1], 3, 2))}
        for level, (strided, out, expansion, deep) in STAGES.items():
            strided, out, deep = family.channels(strided), family.channels(out), deep or family.is_wide
            stages[level] = nn.Sequential(
                ConvNorm(channels[level - 1], strided, 3, 2),
                C3k2(strided, out, repeats, deep=deep, expansion=expansion, unit=unit, conv=conv),
            )
            channels[level] = out
        stages[5].extend([pooling(channels[5]), C2PSA(channels[5], repeats)])
        super().__init__(stages, channels, attention, attention_levels)
