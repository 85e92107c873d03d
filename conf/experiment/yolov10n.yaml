# @package _global_
# YOLOv10n, which needs no NMS, with the papers' recipe.
defaults:
  - override /model: yolov10n
  - _self_
