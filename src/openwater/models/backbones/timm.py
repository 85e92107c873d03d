"""Any convolutional feature extractor of timm."""

from typing import Any

import torch
from torch import Tensor, nn

from openwater.errors import OpenwaterError, suggest
from openwater.models.blocks.conv import ConvNorm
from openwater.models.blocks.split import Unit
from openwater.models.contract import Pyramid
from openwater.models.family import Family


class TimmBackbone(nn.Module):
    """The coarsest map is narrowed to the model's width first, or the pooling block would dwarf the rest."""

    mean: Tensor
    std: Tensor

    def __init__(self, family: Family, pooling: Unit, name: str, pretrained: bool = False) -> None:
        import timm  # slow to import, and only this part needs it

        super().__init__()
        # Only timm's own names: a hub or folder name would read a config from elsewhere.
        if ":" in name or not timm.is_model(name):
            raise OpenwaterError(f"timm has no model {name}. {suggest(name, timm.list_models())}")
        try:
            body: Any = timm.create_model(name, pretrained=pretrained, features_only=True)
        except Exception as error:  # timm and the hub client raise many kinds
            raise OpenwaterError(f"timm cannot provide {name} as a backbone: {error}") from error

        self.body = body
        strides, widths = body.feature_info.reduction(), body.feature_info.channels()
        self.positions = {level: strides.index(2**level) for level in range(1, 6) if 2**level in strides}
        if not {3, 4, 5} <= set(self.positions) or getattr(body, "output_fmt", "NCHW") != "NCHW":
            raise OpenwaterError(
                f"{name} cannot be a backbone: that takes channels-first maps at strides 8, 16 and 32 "
                f"for any input size, and its strides are {strides}."
            )
        self.channels = {level: widths[position] for level, position in self.positions.items()}
        narrowed = family.level_channels(5)
        self.pooling = nn.Sequential(ConvNorm(self.channels[5], narrowed), pooling(narrowed))
        self.channels[5] = narrowed
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(body.pretrained_cfg[statistic]).view(3, 1, 1))

    def forward(self, images: Tensor) -> Pyramid:
        maps = self.body((images - self.mean) / self.std)
        features = {level: maps[position] for level, position in self.positions.items()}
        return features | {5: self.pooling(features[5])}
