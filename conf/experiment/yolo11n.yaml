# @package _global_
# MFEF-YOLO's baseline.
defaults:
  - override /model: yolo11n
  - _self_
