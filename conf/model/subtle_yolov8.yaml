# @package _global_
# Subtle-YOLOv8's network, as its authors released it.
defaults:
  - /backbone: yolov8_snake
  - /pooling: sppf
  - /neck: subtle
  - /head: subtle

model:
  levels: [2, 3, 4]
  width: 0.5
  depth: 0.33
  max_channels: 1024
  as_released: true # with the slips of its authors' release, which its published size includes
  family:
    _target_: openwater.parts.C2fFamily
    width: ${model.width}
    depth: ${model.depth}
    max_channels: ${model.max_channels}
