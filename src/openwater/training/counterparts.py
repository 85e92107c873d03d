"""Which tensors of a trained detector do the same job in another.

Equal names and shapes do not show that: the first branch of a head serves P3 in one model and P2 in another.
Two layers are counterparts if they are of one kind, in the same place of the same kind of block, at the same
level of the pyramid.
"""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from torch import Tensor, nn

from openwater.models.backbones.staged import StagedBackbone
from openwater.models.backbones.timm import TimmBackbone
from openwater.models.blocks.pooling import DBSPPF, SPPF
from openwater.models.detector import Detector
from openwater.models.heads.yolo import YoloHead
from openwater.models.necks.pan import PAN

KINDRED = (StagedBackbone, (SPPF, DBSPPF))  # classes whose instances have places in common
NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm)
GEOMETRY = ("stride", "dilation", "groups")


class Counterpart(NamedTuple):
    name: str  # in the stored weights
    shift: int = 0  # by which its input channels are rotated

    def read(self, stored: Mapping[str, Tensor]) -> Tensor:
        return stored[self.name].roll(self.shift, 1) if self.shift else stored[self.name]


def find_counterparts(
    detector: Detector, source: Detector, stored: Mapping[str, Tensor]
) -> dict[str, Counterpart]:
    """By the names of `detector`'s tensors. `source` is the model that `stored` is of, trained or not."""
    matcher = _Matcher(detector, source, stored)
    necks: list[Any] = [detector.neck, source.neck]
    is_shifted = min(necks[0].channels) != min(necks[1].channels)
    if type(necks[0]) is not type(necks[1]):  # some necks are a PAN with more around it
        necks = [getattr(neck, "pan", neck) for neck in necks]
    matcher.match(detector.backbone, source.backbone, is_shifted=False)
    matcher.match(necks[0], necks[1], is_shifted)
    matcher.match(detector.head, source.head, is_shifted)
    state = detector.state_dict(keep_vars=True)
    return {name: matcher.found[id(tensor)] for name, tensor in state.items() if id(tensor) in matcher.found}


class _Matcher:
    def __init__(self, detector: Detector, source: Detector, stored: Mapping[str, Tensor]) -> None:
        self.stored, self.found = stored, dict[int, Counterpart]()
        self.names = {id(tensor): name for name, tensor in source.state_dict(keep_vars=True).items()}
        self.per_class = {id(parameter) for parameter in detector.head.class_parameters()}

    def match(self, module: nn.Module, source: nn.Module, is_shifted: bool) -> None:
        """`is_shifted`: the finest levels differ, so that a position in a list may mean another level."""
        if not _are_kindred(module, source) or (is_shifted and isinstance(module, nn.ModuleList)):
            return
        if isinstance(module, TimmBackbone) and _timm_model(module) != _timm_model(source):
            self.match(module.pooling, source.get_submodule("pooling"), is_shifted)
            return
        if not (is_shifted and hasattr(module, "levels")):  # a head's own tensors have a row per level
            self._match_own_tensors(module, source)

        is_shifted = is_shifted and not isinstance(module, PAN | YoloHead)  # their places name the level
        others, follows_fresh_layer = dict(_places(source)), False
        for place, child in _places(module):
            # A norm's statistics are those of the layer before it.
            if place in others and not (follows_fresh_layer and isinstance(child, NORMS)):
                self.match(child, others[place], is_shifted)
            if weights := list(child.parameters()):
                follows_fresh_layer = not any(id(weight) in self.found for weight in weights)
        if isinstance(module, DBSPPF) != isinstance(source, DBSPPF):
            self._reorder_pools(module)

    def _match_own_tensors(self, module: nn.Module, source: nn.Module) -> None:
        """All or none, since a bias belongs to its weight."""
        if isinstance(module, nn.Conv2d) and any(getattr(module, k) != getattr(source, k) for k in GEOMETRY):
            return
        others, pairs = _own_tensors(source), {}
        for key, tensor in _own_tensors(module).items():
            name = self.names.get(id(others.get(key)), "")
            first = 1 if id(tensor) in self.per_class else 0  # the classes may differ in number
            if name not in self.stored or self.stored[name].shape[first:] != tensor.shape[first:]:
                return
            pairs[id(tensor)] = Counterpart(name)
        self.found |= pairs

    def _reorder_pools(self, module: nn.Module) -> None:
        """SPPF joins the unpooled map first, and DBSPPF last."""
        weight = dict(_places(module))["merge_pools"].get_parameter("conv.weight")
        if id(weight) in self.found:
            width = weight.shape[1] // 4
            shift = -width if isinstance(module, DBSPPF) else width
            self.found[id(weight)] = self.found[id(weight)]._replace(shift=shift)


def _are_kindred(module: nn.Module, other: nn.Module) -> bool:
    if isinstance(module, type(other)) or isinstance(other, type(module)):
        return True
    return any(isinstance(module, kinds) and isinstance(other, kinds) for kinds in KINDRED)


def _timm_model(backbone: Any) -> str:
    return str(backbone.name).partition(".")[0]  # without the tag of its pretraining


def _own_tensors(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in module.state_dict(keep_vars=True).items() if "." not in name}


def _places(module: Any) -> Iterator[tuple[Hashable, nn.Module]]:
    """A block's children, each under a key that says what it is for."""
    by_level: dict[str, list[Any]] = {}
    if isinstance(module, PAN):
        down, up = ([node.level for node in path] for path in (module.top_down, module.bottom_up))
        by_level = {"narrowing": down, "top_down": down, "bottom_up": up}
    elif isinstance(module, YoloHead):
        maps = [(one.level, one.channels.start) for one in module.maps]
        by_level = {"box_branches": maps, "class_branches": maps}
    for name, child in module.named_children():
        if name in by_level:
            yield from (((name, level), one) for level, one in zip(by_level[name], child, strict=True))
        elif isinstance(module, SPPF) and name == "merge":
            yield "merge_pools", child  # as DBSPPF calls it, whose `merge` joins its two branches
        else:
            yield name, child
