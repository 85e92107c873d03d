# @package _global_
# YOLOv10s, which needs no NMS, with the papers' recipe.
defaults:
  - override /model: yolov10s
  - _self_
