# @package _global_
# YOLO11n with another pooling block.
defaults:
  - yolo11n
  - override /pooling: efficient_sppf
  - _self_
