# @package _global_
# MFEF-YOLO's network: a C3k2_ODConv backbone, DBSPPF, and IMFFNet on P2 to P4.
defaults:
  - /backbone: yolo11_odconv
  - /pooling: dbsppf
  - /neck: imffnet
  - /head: yolo11

model:
  levels: [2, 3, 4]
  width: 0.25
  depth: 0.5
  max_channels: 1024
  family:
    _target_: openwater.parts.C3k2Family
    width: ${model.width}
    depth: ${model.depth}
    max_channels: ${model.max_channels}
