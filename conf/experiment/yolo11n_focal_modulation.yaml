# @package _global_
# YOLO11n with focal modulation in place of SPPF.
defaults:
  - yolo11n
  - override /pooling: focal_modulation
  - _self_
