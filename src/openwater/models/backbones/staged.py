"""What the hand-built backbones share: a chain of stages, each ending at a level of the pyramid."""

from collections.abc import Sequence

from torch import Tensor, nn

from openwater.errors import OpenwaterError
from openwater.models.blocks.split import Unit
from openwater.models.contract import Channels, Pyramid


class StagedBackbone(nn.Module):
    """`attention` is appended to the stage of each of `attention_levels`."""

    def __init__(
        self,
        stages: dict[int, nn.Sequential],
        channels: Channels,
        attention: Unit | None,
        attention_levels: Sequence[int],
    ) -> None:
        super().__init__()
        if attention:
            if missing := set(attention_levels) - set(stages):
                raise OpenwaterError(f"attention_levels has {min(missing)}; the levels are {list(stages)}.")
            for level in attention_levels:
                stages[level].append(attention(channels[level]))
        self.channels = channels
        self.stages = nn.ModuleDict({str(level): stage for level, stage in stages.items()})

    def forward(self, x: Tensor) -> Pyramid:
        features = {}
        for level, stage in self.stages.items():
            x = features[int(level)] = stage(x)
        return features
