# @package _global_
# YOLOv10, nano.
defaults:
  - /backbone: yolov10
  - /pooling: sppf
  - /neck: pan
  - /head: yolov10

model:
  levels: [3, 4, 5]
  width: 0.25
  depth: 0.33
  max_channels: 1024
  family:
    _target_: openwater.parts.CIBFamily
    width: ${model.width}
    depth: ${model.depth}
    max_channels: ${model.max_channels}
