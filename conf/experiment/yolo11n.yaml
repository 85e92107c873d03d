# @package _global_
# YOLO11n, the baseline of MFEF-YOLO.
defaults:
  - override /model: yolo11n
  - _self_
