# @package _global_
# MFEF-YOLO.
defaults:
  - override /model: mfef
  - _self_
