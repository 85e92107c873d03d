# @package _global_
# YOLOv5, small, with YOLOv8's anchor-free head.
defaults:
  - /backbone: yolov5
  - /pooling: sppf
  - /neck: pan_narrowed
  - /head: yolov8

model:
  levels: [3, 4, 5]
  width: 0.5
  depth: 0.33
  max_channels: 1024
  family:
    _target_: openwater.parts.CSPFamily
    width: ${model.width}
    depth: ${model.depth}
    max_channels: ${model.max_channels}
