# @package _global_
# YOLOv6, nano, with YOLOv8's head.
defaults:
  - /backbone: yolov6
  - /pooling: sppf_relu
  - /neck: pan_transposed
  - /head: yolov8_relu

model:
  levels: [3, 4, 5]
  width: 0.25
  depth: 0.33
  max_channels: 1024
  family:
    _target_: openwater.parts.ChainFamily
    width: ${model.width}
    depth: ${model.depth}
    max_channels: ${model.max_channels}
