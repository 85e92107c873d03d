# @package _global_
# YOLOv9, tiny, without the auxiliary branch.
defaults:
  - /backbone: yolov9
  - /pooling: sppf
  - /neck: pan
  - /head: yolov8

model:
  levels: [3, 4, 5]
  width: 0.25
  depth: 1.0
  max_channels: 1024
  family:
    _target_: openwater.parts.GELANFamily
    width: ${model.width}
    depth: ${model.depth}
    max_channels: ${model.max_channels}
