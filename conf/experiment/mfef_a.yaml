# @package _global_
# YOLO11n with DBSPPF.
defaults:
  - yolo11n
  - override /pooling: dbsppf
  - _self_
