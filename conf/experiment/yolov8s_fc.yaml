# @package _global_
# YOLOv8s with FC-C2f blocks in the backbone.
defaults:
  - yolov8s
  - override /backbone: yolov8_fc
  - _self_
