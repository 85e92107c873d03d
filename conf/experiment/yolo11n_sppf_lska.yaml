# @package _global_
# YOLO11n with another pooling block.
defaults:
  - yolo11n
  - override /pooling: sppf_lska
  - _self_
