# @package _global_
# YOLO11n with Slim-neck on P2 to P4.
defaults:
  - yolo11n_p2
  - override /neck: slimneck
  - _self_
