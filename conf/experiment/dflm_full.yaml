# @package _global_
# DFLM-YOLO.
defaults:
  - override /model: dflm
  - override /augmentation: som
  - _self_
