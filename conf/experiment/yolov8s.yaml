# @package _global_
# DFLM-YOLO's baseline.
defaults:
  - override /model: yolov8s
  - _self_
