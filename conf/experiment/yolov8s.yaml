# @package _global_
# YOLOv8s, the baseline of DFLM-YOLO.
defaults:
  - override /model: yolov8s
  - _self_
