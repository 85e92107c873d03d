"""Any convolutional feature extractor of timm."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from openwater.errors import OpenwaterError, suggest
from openwater.models.blocks.conv import ConvNorm
from openwater.models.blocks.split import Unit
from openwater.models.contract import Pyramid
from openwater.models.family import Family


class TimmBackbone(nn.Module):
    """The coarsest map is narrowed to the model's width before a pooling block, which would dwarf the rest.

    `frozen_statistics` keeps every batch norm's mean and variance, and `frozen_stem` all weights up to
    level 2. `raw_branches` takes HRNet's maps before its classifier widens them. `block_attention` ends the
    residual branch of every ResNet block at `block_attention_levels`.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        family: Family,
        pooling: Unit,
        name: str,
        pretrained: bool = False,
        *,
        frozen_statistics: bool = False,
        frozen_stem: bool = False,
        raw_branches: bool = False,
        block_attention: Unit | None = None,
        block_attention_levels: Sequence[int] = (3, 4, 5),
    ) -> None:
        super().__init__()
        self.name, self.frozen_statistics = name, frozen_statistics
        self.body = body = _feature_extractor(name, pretrained, raw_branches)
        strides, widths = body.feature_info.reduction(), body.feature_info.channels()
        self.positions = {level: strides.index(2**level) for level in range(1, 6) if 2**level in strides}
        if not {3, 4, 5} <= set(self.positions) or getattr(body, "output_fmt", "NCHW") != "NCHW":
            raise OpenwaterError(
                f"{name} cannot be a backbone: that takes channels-first maps at strides 8, 16 and 32 "
                f"for any input size, and its strides are {strides}."
            )
        self.channels = {level: widths[position] for level, position in self.positions.items()}
        if block_attention:
            self._attend(block_attention, block_attention_levels)
        if frozen_stem:
            for layer in self._layers_up_to(2, "frozen_stem"):
                layer.requires_grad_(False)

        narrowed = family.level_channels(5)
        narrowing, self.pooling = ConvNorm(self.channels[5], narrowed), pooling(narrowed)
        if not isinstance(self.pooling, nn.Identity):
            self.pooling = nn.Sequential(narrowing, self.pooling)
            self.channels[5] = narrowed
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(body.pretrained_cfg[statistic]).view(3, 1, 1))
        self.train()

    def forward(self, images: Tensor) -> Pyramid:
        maps = self.body((images - self.mean) / self.std)
        features = {level: maps[position] for level, position in self.positions.items()}
        return features | {5: self.pooling(features[5])}

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen_statistics:
            for layer in self.body.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.eval()
        return self

    def _attend(self, attention: Unit, levels: Sequence[int]) -> None:
        for level in levels:
            blocks = list(self._layers_up_to(level, "block_attention")[-1].children())
            # timm's ResNet blocks keep a place for attention, named after squeeze-and-excitation.
            if not blocks or not all(hasattr(block, "se") and block.se is None for block in blocks):
                raise OpenwaterError(
                    f"backbone.block_attention needs plain ResNet blocks, and {self.name} has none "
                    f"at level {level}."
                )
            for block in blocks:
                block.se = attention(self.channels[level])

    def _layers_up_to(self, level: int, key: str) -> list[nn.Module]:
        layers = dict(self.body.named_children())
        last = level in self.positions and self.body.feature_info.module_name(self.positions[level])
        if not last or (last := last.replace(".", "_")) not in layers:
            raise OpenwaterError(
                f"backbone.{key} needs a stage that ends at level {level}. {self.name} has none."
            )
        return list(layers.values())[: list(layers).index(last) + 1]


def _feature_extractor(name: str, pretrained: bool, raw_branches: bool) -> Any:
    import timm  # slow to import, and only this part needs it

    # Only timm's own names: a hub or folder name would read a config from elsewhere.
    if ":" in name or not timm.is_model(name):
        raise OpenwaterError(f"timm has no model {name}. {suggest(name, timm.list_models())}")
    options: dict[str, Any] = {"feature_location": ""} if raw_branches else {}
    try:
        return timm.create_model(name, pretrained=pretrained, features_only=True, **options)
    except Exception as error:  # timm and the hub client raise many kinds
        message = f"timm cannot provide {name} as a backbone: {error}"
        if pretrained:
            message += " To go without its ImageNet weights, add backbone.pretrained=false."
        raise OpenwaterError(message) from error
