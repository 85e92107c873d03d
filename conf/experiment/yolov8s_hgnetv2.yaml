# @package _global_
# YOLOv8s on HGNetV2.
defaults:
  - yolov8s
  - override /backbone: hgnetv2
  - _self_
