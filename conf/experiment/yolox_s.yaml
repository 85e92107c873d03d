# @package _global_
# YOLOX-s with its authors' optimiser and schedule.
defaults:
  - override /model: yolox_s
  - override /recipe: yolox
  - _self_
