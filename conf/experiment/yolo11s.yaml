# @package _global_
# YOLO11s with the papers' recipe.
defaults:
  - override /model: yolo11s
  - _self_
