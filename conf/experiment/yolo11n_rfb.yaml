# @package _global_
# YOLO11n with a receptive field block (RFB) in place of SPPF.
defaults:
  - yolo11n
  - override /pooling: rfb
  - _self_
