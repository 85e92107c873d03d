# @package _global_
# YOLOv8s with the AFPN neck on P2 to P5.
defaults:
  - yolov8s
  - override /neck: afpn
  - _self_

model:
  levels: [2, 3, 4, 5]
