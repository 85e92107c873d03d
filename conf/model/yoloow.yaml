# @package _global_
# YoloOW's anchor-based network.
defaults:
  - /backbone: yoloow
  - /pooling: sppc
  - /neck: pan_three_scale
  - /head: yoloow

model:
  levels: [3, 4, 5]
  width: 1.0
  depth: 1.0
  max_channels: 1024
  family:
    _target_: openwater.parts.RepFamily
    width: ${model.width}
    depth: ${model.depth}
    max_channels: ${model.max_channels}
