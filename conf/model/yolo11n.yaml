# @package _global_
# YOLO11, nano.
defaults:
  - /backbone: yolo11
  - /pooling: sppf
  - /neck: pan
  - /head: yolo11

model:
  levels: [3, 4, 5] # that the head reads; level i has stride 2^i
  width: 0.25
  depth: 0.5
  max_channels: 1024
  family:
    _target_: openwater.parts.C3k2Family
    width: ${model.width}
    depth: ${model.depth}
    max_channels: ${model.max_channels}
