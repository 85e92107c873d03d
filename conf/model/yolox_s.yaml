# @package _global_
# YOLOX, small.
defaults:
  - /backbone: yolox
  - /pooling: sppf
  - /neck: pan_narrowed
  - /head: yolox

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
