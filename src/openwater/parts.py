"""Every model part, by the name that configs and weights files use. These names never change."""

from openwater.models.backbones.csp import CSPBackbone
from openwater.models.backbones.hgnetv2 import HGNetV2Backbone
from openwater.models.backbones.timm import TimmBackbone
from openwater.models.backbones.yolo11 import Yolo11Backbone
from openwater.models.backbones.yoloow import YoloOWBackbone
from openwater.models.backbones.yolov6 import Yolov6Backbone
from openwater.models.backbones.yolov8 import Yolov8Backbone
from openwater.models.backbones.yolov9 import Yolov9Backbone
from openwater.models.blocks.attention import ChannelGate, GlobalContext, MultiScaleAttention, NonLocal
from openwater.models.blocks.cib import CompactInvertedBlock
from openwater.models.blocks.cmffm import CMFFM, CoordinateAttention
from openwater.models.blocks.conv import ConvNorm, SeparableConv
from openwater.models.blocks.drb import DRB, DRBUnit
from openwater.models.blocks.faster import FasterBlock, FasterGLUBlock
from openwater.models.blocks.gelan import GELAN
from openwater.models.blocks.gsconv import GSConv, VoVGSCSP
from openwater.models.blocks.odconv import ODConv
from openwater.models.blocks.pooling import DBSPPF, LSKA, RFB, SPPF, FocalModulation, NoPooling
from openwater.models.blocks.psa import C2PSA
from openwater.models.blocks.rep import RepConv
from openwater.models.blocks.resample import DySample, NearestUpsample, TransposedUpsample
from openwater.models.blocks.snake import SnakeConv
from openwater.models.blocks.split import CSP, Bottleneck, C2f, C3k2
from openwater.models.blocks.yoloow import SPPC, ThreeScaleJunction
from openwater.models.family import (
    C2fFamily,
    C3k2Family,
    ChainFamily,
    CIBFamily,
    CSPFamily,
    GELANFamily,
    RepFamily,
)
from openwater.models.heads.anchored import AnchoredHead
from openwater.models.heads.dual import DualYoloHead
from openwater.models.heads.rcnn import RCNNHead
from openwater.models.heads.retina import RetinaHead
from openwater.models.heads.rtdetr import RTDetrHead
from openwater.models.heads.tood import ToodHead
from openwater.models.heads.varifocal import VarifocalHead
from openwater.models.heads.yolo import YoloHead
from openwater.models.heads.yolox import YoloxHead
from openwater.models.losses.assigner import PlainIoUAssigner, TaskAlignedAssigner, TinyObjectAssigner
from openwater.models.losses.box import BalancedL1Loss, CIoULoss, GIoULoss, WassersteinLoss, WiseIoULoss
from openwater.models.losses.ghm import GHMBoxLoss, GHMClassLoss
from openwater.models.losses.matching import ATSSAssigner, MaxIoUAssigner
from openwater.models.losses.quality import CrossEntropyLoss, FocalLoss, VarifocalLoss
from openwater.models.losses.sampling import BalancedSampler, Sampler
from openwater.models.necks.afpn import AFPN, C2fBlock, ResidualStack
from openwater.models.necks.balanced import BalancedPyramid
from openwater.models.necks.cgafusion import CGAFusionNeck
from openwater.models.necks.csfcn import CSFCNNeck
from openwater.models.necks.fpn import FPN
from openwater.models.necks.hrfpn import HRFPN
from openwater.models.necks.hybrid_encoder import HybridEncoder
from openwater.models.necks.pan import PAN
from openwater.models.necks.subtle import SubtleNeck

__all__ = [
    "AFPN",
    "C2PSA",
    "CMFFM",
    "CSP",
    "DBSPPF",
    "DRB",
    "FPN",
    "GELAN",
    "HRFPN",
    "LSKA",
    "PAN",
    "RFB",
    "SPPC",
    "SPPF",
    "ATSSAssigner",
    "AnchoredHead",
    "BalancedL1Loss",
    "BalancedPyramid",
    "BalancedSampler",
    "Bottleneck",
    "C2f",
    "C2fBlock",
    "C2fFamily",
    "C3k2",
    "C3k2Family",
    "CGAFusionNeck",
    "CIBFamily",
    "CIoULoss",
    "CSFCNNeck",
    "CSPBackbone",
    "CSPFamily",
    "ChainFamily",
    "ChannelGate",
    "CompactInvertedBlock",
    "ConvNorm",
    "CoordinateAttention",
    "CrossEntropyLoss",
    "DRBUnit",
    "DualYoloHead",
    "DySample",
    "FasterBlock",
    "FasterGLUBlock",
    "FocalLoss",
    "FocalModulation",
    "GELANFamily",
    "GHMBoxLoss",
    "GHMClassLoss",
    "GIoULoss",
    "GSConv",
    "GlobalContext",
    "HGNetV2Backbone",
    "HybridEncoder",
    "MaxIoUAssigner",
    "MultiScaleAttention",
    "NearestUpsample",
    "NoPooling",
    "NonLocal",
    "ODConv",
    "PlainIoUAssigner",
    "RCNNHead",
    "RTDetrHead",
    "RepConv",
    "RepFamily",
    "ResidualStack",
    "RetinaHead",
    "Sampler",
    "SeparableConv",
    "SnakeConv",
    "SubtleNeck",
    "TaskAlignedAssigner",
    "ThreeScaleJunction",
    "TimmBackbone",
    "TinyObjectAssigner",
    "ToodHead",
    "TransposedUpsample",
    "VarifocalHead",
    "VarifocalLoss",
    "VoVGSCSP",
    "WassersteinLoss",
    "WiseIoULoss",
    "Yolo11Backbone",
    "YoloHead",
    "YoloOWBackbone",
    "Yolov6Backbone",
    "Yolov8Backbone",
    "Yolov9Backbone",
    "YoloxHead",
]
