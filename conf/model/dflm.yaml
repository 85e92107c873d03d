# @package _global_
# DFLM-YOLO's network: an FC-C2f and DSConv backbone, and LMFN on P2 to P5.
defaults:
  - /backbone: dflm
  - /pooling: sppf
  - /neck: lmfn
  - /head: yolov8

model:
  levels: [2, 3, 4, 5]
  width: 0.5
  depth: 0.33
  max_channels: 1024
  family:
    _target_: openwater.parts.C2fFamily
    width: ${model.width}
    depth: ${model.depth}
    max_channels: ${model.max_channels}
