# @package _global_
# YOLOv8s with small object multiplication.
defaults:
  - yolov8s
  - override /augmentation: som
  - _self_
