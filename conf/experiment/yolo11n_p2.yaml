# @package _global_
# YOLO11n with heads on P2 to P4.
defaults:
  - yolo11n
  - _self_

model:
  levels: [2, 3, 4]
