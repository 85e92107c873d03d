# @package _global_
# YOLOv8s with DSConv and FC-C2f.
defaults:
  - yolov8s
  - override /backbone: dflm
  - _self_
