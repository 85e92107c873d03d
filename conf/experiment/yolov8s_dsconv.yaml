# @package _global_
# YOLOv8s with DFLM-YOLO's DSConv downsampling.
defaults:
  - yolov8s
  - override /backbone: yolov8_dsconv
  - _self_
