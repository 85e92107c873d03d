# @package _global_
# YOLO11n with DBSPPF, C3k2_ODConv and heads on P2 to P4.
defaults:
  - mfef_full
  - override /neck: pan
  - _self_
