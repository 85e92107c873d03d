# @package _global_
# YOLOv10, small.
defaults:
  - /backbone: yolov10_cib
  - /pooling: sppf
  - /neck: pan
  - /head: yolov10

model:
  levels: [3, 4, 5]
  width: 0.5
  depth: 0.33
  max_channels: 1024
  family:
    _target_: openwater.parts.CIBFamily
    width: ${model.width}
    depth: ${model.depth}
    max_channels: ${model.max_channels}
