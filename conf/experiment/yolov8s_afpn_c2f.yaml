# @package _global_
# YOLOv8s with the AFPN_C2f neck on P2 to P5.
defaults:
  - yolov8s
  - override /neck: afpn_c2f
  - _self_

model:
  levels: [2, 3, 4, 5]
