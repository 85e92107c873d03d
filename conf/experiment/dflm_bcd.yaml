# @package _global_
# DFLM-YOLO without small object multiplication.
defaults:
  - override /model: dflm
  - _self_
