# @package _global_
# YOLO11n with Efficient-SPPF in place of SPPF.
defaults:
  - yolo11n
  - override /pooling: efficient_sppf
  - _self_
