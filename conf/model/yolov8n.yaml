# @package _global_
# YOLOv8, nano.
defaults:
  - /backbone: yolov8
  - /pooling: sppf
  - /neck: pan
  - /head: yolov8

model:
  levels: [3, 4, 5] # that the head reads; level i has stride 2^i
  width: 0.25
  depth: 0.33
  max_channels: 1024
  family:
    _target_: openwater.parts.C2fFamily
    width: ${model.width}
    depth: ${model.depth}
    max_channels: ${model.max_channels}
