# @package _global_
# YOLO11n with DBSPPF, C3k2_ODConv and heads on P2 to P5.
defaults:
  - mfef_ab
  - _self_

model:
  levels: [2, 3, 4, 5]
