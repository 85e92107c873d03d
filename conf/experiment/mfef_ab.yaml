# @package _global_
# YOLO11n with DBSPPF and C3k2_ODConv.
defaults:
  - mfef_a
  - override /backbone: yolo11_odconv
  - _self_
