# @package _global_
# YOLO11n with the CSFCN neck on P2 to P4.
defaults:
  - yolo11n_p2
  - override /neck: csfcn
  - _self_
