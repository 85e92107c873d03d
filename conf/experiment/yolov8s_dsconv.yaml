# @package _global_
# YOLOv8s with a lighter backbone.
defaults:
  - yolov8s
  - override /backbone: yolov8_dsconv
  - _self_
