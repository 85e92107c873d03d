"""RT-DETR's query selection and decoder (Zhao et al., 2024; arXiv 2304.08069), of transformers' layers.

Boxes are (x, y, w, h) in [0, 1]. On the square inputs of training, those are shares of the side, as for the
authors. Prediction pads less on one axis and more on the other, where such shares would stretch every box.
So positions stay shares of a square around the input, and sizes shares of the side that was trained on.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from openwater.boxes import Targets, centres, sizes
from openwater.errors import OpenwaterError
from openwater.extras import require
from openwater.models.contract import Channels, Pyramid
from openwater.models.heads.nms import SuppressingHead
from openwater.models.heads.shared import RARE, per_anchor, precision_of
from openwater.models.losses.anchors import Grid, anchor_points
from openwater.models.losses.set_prediction import best_matching, corners, listed_objects, set_losses
from openwater.models.necks.hybrid_encoder import RT_DETR, attention_heads, projection

CRITERION = "transformers.loss.loss_rt_detr"
FIRST_SIDE = 0.05 / 8  # of a query's first box, per pixel of its stride
LOGIT_EPSILON = 1e-5

Prediction = tuple[Tensor, Tensor]  # boxes (B, Q, 4) and class logits (B, Q, K)


class QueryOutputs(NamedTuple):
    memory: Tensor  # (B, A, C): every cell of every level
    queries: Tensor  # (B, Q, C): those of the highest class scores
    box_logits: Tensor  # (B, Q, 4)
    classes: Tensor  # (B, Q, K) logits
    grids: list[Grid]


class Units(NamedTuple):
    """What 0 and 1 of a box's x, y, w and h are, in the input's pixels."""

    origin: Tensor  # (4,)
    length: Tensor  # (4,)

    def from_pixels(self, boxes: Tensor) -> Tensor:
        return (boxes - self.origin) / self.length

    def to_pixels(self, boxes: Tensor) -> Tensor:
        return boxes * self.length + self.origin


class RTDetrHead(SuppressingHead):
    """`forward` selects the queries. The decoder runs in `decode`, and with noised objects too in `loss`."""

    trained_side: Tensor

    def __init__(
        self,
        in_channels: Channels,
        num_classes: int,
        class_width: int | None = None,
        *,
        depth: int = 3,
        queries: int = 300,
        denoising: int = 100,
        l1_gain: float = 5.0,
        giou_gain: float = 2.0,
        nms_iou: float = 1.0,
    ) -> None:
        super().__init__()
        library = require(RT_DETR)
        self.levels, self.nms_iou = sorted(in_channels), nms_iou
        width = in_channels[self.levels[0]]
        if width % 8:
            raise OpenwaterError(
                f"RT-DETR's head needs a multiple of 8 channels, and the neck gives {width}."
            )
        self.queries, self.denoising, self.l1_gain, self.giou_gain = queries, denoising, l1_gain, giou_gain
        config = library.RTDetrConfig(
            d_model=width,
            decoder_layers=depth,
            decoder_ffn_dim=4 * width,
            decoder_attention_heads=attention_heads(width),
            num_feature_levels=len(self.levels),
            attn_implementation="sdpa",
        )
        decoder = library.RTDetrDecoder(config)
        self.matcher = require(CRITERION).RTDetrHungarianMatcher(config)

        self.entries = nn.ModuleList(projection(in_channels[level], width) for level in self.levels)
        self.embed_cells = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.embed_boxes, self.layers = decoder.query_pos_head, decoder.layers
        self.label_embeddings = nn.Parameter(torch.randn(num_classes, width), requires_grad=denoising > 0)
        # The first of each reads the selected cells, and the others a layer of the decoder.
        self.classes = nn.ModuleList(nn.Linear(width, num_classes) for _ in range(depth + 1))
        self.refinements = nn.ModuleList(
            library.RTDetrMLPPredictionHead(width, width, 4, num_layers=3) for _ in range(depth + 1)
        )
        self.register_buffer("trained_side", torch.tensor(640.0))
        self._initialise()

    def _initialise(self) -> None:
        """As the authors do. The library's values for the deformable attention are already theirs."""
        attending = [part for layer in self.layers for part in (layer.self_attn, layer.mlp)]
        for part in (self.embed_cells, self.embed_boxes, *attending):
            for linear in part.modules():
                if isinstance(linear, nn.Linear):
                    nn.init.xavier_uniform_(linear.weight)
        for classes, refinement in zip(self.classes, self.refinements, strict=True):
            nn.init.constant_(classes.get_parameter("bias"), RARE)
            for parameter in refinement.get_submodule("layers.2").parameters():
                nn.init.zeros_(parameter)

    def forward(self, features: Pyramid) -> QueryOutputs:
        maps = [entry(features[level]) for level, entry in zip(self.levels, self.entries, strict=True)]
        grids = [Grid(2**level, *features[level].shape[2:]) for level in self.levels]
        if self.training:
            self.trained_side.fill_(grids[0].stride * max(grids[0].rows, grids[0].columns))
        memory = per_anchor(maps, maps[0].shape[1])
        cells = self.embed_cells(memory)
        logits = self.classes[0](cells).float()
        # The decoder is blind to the queries' order. That of the cells is one that rounding cannot change.
        chosen = logits.amax(2).topk(torch.sym_min(self.queries, memory.shape[1])).indices.sort().values
        queries, logits = (x.gather(1, chosen[..., None].expand(-1, -1, x.shape[2])) for x in (cells, logits))

        points, strides = anchor_points(grids, memory.device)
        positions = self.units(grids).from_pixels(F.pad(points, (0, 2)))[:, :2]
        anchors = torch.cat([positions, FIRST_SIDE * strides.expand(-1, 2)], 1)
        box_logits = anchors.logit(LOGIT_EPSILON)[chosen] + self.refinements[0](queries).float()
        return QueryOutputs(memory, queries, box_logits, logits, grids)

    def decode(self, outputs: QueryOutputs) -> tuple[Tensor, Tensor]:
        boxes, logits = self.run_decoder(outputs, outputs.queries, outputs.box_logits)[-1]
        return corners(self.units(outputs.grids).to_pixels(boxes)), logits.sigmoid()

    def class_parameters(self) -> list[nn.Parameter]:
        return [*self.classes.parameters(), self.label_embeddings]

    def reaches(self, boxes: Tensor, labels: Tensor, grids: Sequence[Grid]) -> Tensor:
        return torch.ones_like(labels, dtype=torch.bool)  # every object is matched to a query

    def loss(self, outputs: QueryOutputs, targets: Targets) -> dict[str, Tensor]:
        in_pixels = torch.cat([centres(targets.boxes), sizes(targets.boxes)], 2)
        targets = targets._replace(boxes=self.units(outputs.grids).from_pixels(in_pixels))
        objects = listed_objects(targets)
        queries, box_logits = outputs.queries.detach(), outputs.box_logits.detach()

        noised_queries, noised_boxes, mask, groups = self._noised(objects, queries.shape[1])
        noised = 0
        if groups:
            noised, mask = noised_queries.shape[1], mask[None, None]
            queries = torch.cat([noised_queries.to(queries.dtype), queries], 1)
            box_logits = torch.cat([noised_boxes, box_logits], 1)
        layers = self.run_decoder(outputs, queries, box_logits, mask)

        matched = [(outputs.box_logits.sigmoid(), outputs.classes)]
        matched += [(boxes[:, noised:], logits[:, noised:]) for boxes, logits in layers]
        sums = [set_losses(*own, best_matching(self.matcher, *own, objects), targets) for own in matched]
        if groups:
            pairs = require(CRITERION).RTDetrLoss.get_cdn_matched_indices(groups, objects)
            sums += [
                set_losses(boxes[:, :noised], logits[:, :noised], pairs, targets) / groups["dn_num_group"]
                for boxes, logits in layers
            ]
        focal, l1, giou = torch.stack(sums).sum(0) / (targets.labels >= 0).sum().clamp(min=1)
        return {"box": self.giou_gain * giou, "l1": self.l1_gain * l1, "class": focal}

    def units(self, grids: list[Grid]) -> Units:
        extent = _extent(grids[0], self.trained_side.device)
        side, trained_side = extent.amax(0), self.trained_side.float()
        return Units(
            F.pad((extent - side) / 2, (0, 2)), torch.stack([side, side, trained_side, trained_side])
        )

    def run_decoder(
        self, outputs: QueryOutputs, queries: Tensor, box_logits: Tensor, mask: Tensor | None = None
    ) -> list[Prediction]:
        """What each layer predicts."""
        units = self.units(outputs.grids)
        extents = torch.stack([_extent(grid, queries.device) for grid in outputs.grids]).repeat(1, 2)
        shapes = [(grid.rows, grid.columns) for grid in outputs.grids]
        previous, predictions = box_logits.sigmoid(), []
        for number, layer in enumerate(self.layers, 1):
            reference = previous.detach()
            on_each_level = units.to_pixels(reference)[:, :, None] / extents
            with precision_of(outputs.memory):
                queries = layer(
                    queries,
                    object_queries_position_embeddings=self.embed_boxes(reference),
                    reference_points=on_each_level,
                    spatial_shapes_list=shapes,
                    encoder_hidden_states=outputs.memory,
                    encoder_attention_mask=mask,
                )
                change, logits = self.refinements[number](queries).float(), self.classes[number](queries)
            # A layer's box loss also trains the layer before it, but none earlier ("look forward twice").
            predictions.append(((previous.logit(LOGIT_EPSILON) + change).sigmoid(), logits.float()))
            previous = (reference.logit(LOGIT_EPSILON) + change).sigmoid()
        return predictions

    def _noised(self, objects: list[dict[str, Tensor]], matching_queries: int) -> Any:
        """Groups of disturbed copies of the objects, half to be restored and half to be rejected."""
        embeddings = F.pad(self.label_embeddings, (0, 0, 0, 1))  # the last row is for padding
        return require(RT_DETR).get_contrastive_denoising_training_group(
            objects,
            len(self.label_embeddings),
            matching_queries,
            lambda labels: F.embedding(labels, embeddings),
            self.denoising,
        )


def _extent(grid: Grid, device: torch.device) -> Tensor:
    """The width and height that a grid covers, in pixels."""
    sides = (grid.columns, grid.rows)
    return grid.stride * torch.cat([torch.full((1,), side, device=device) for side in sides]).float()
