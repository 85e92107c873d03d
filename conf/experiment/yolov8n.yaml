# @package _global_
# YOLOv8n with the papers' recipe.
defaults:
  - override /model: yolov8n
  - _self_
