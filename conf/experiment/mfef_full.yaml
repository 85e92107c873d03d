# @package _global_
# MFEF-YOLO: YOLO11n with DBSPPF, C3k2_ODConv and IMFFNet on P2 to P4.
defaults:
  - override /model: mfef
  - _self_
