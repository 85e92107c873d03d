# @package _global_
# YOLO11n with SPPF-LSKA in place of SPPF.
defaults:
  - yolo11n
  - override /pooling: sppf_lska
  - _self_
