# @package _global_
# DFLM-YOLO: YOLOv8s with SOM, DSConv, FC-C2f and the LMFN neck.
defaults:
  - override /model: dflm
  - override /augmentation: som
  - _self_
