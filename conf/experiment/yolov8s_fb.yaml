# @package _global_
# YOLOv8s with FB-C2f blocks in the backbone.
defaults:
  - yolov8s
  - override /backbone: yolov8_fb
  - _self_
