# @package _global_
# RetinaNet with ResNet-101 and the GHM losses.
defaults:
  - /backbone: resnet101
  - /pooling: none
  - /neck: fpn_ghm
  - /head: ghm

model:
  levels: [3, 4, 5, 6, 7]
  width: 1.0 # of the neck and head, where 1 is 256 channels
  depth: 0.33 # this and the family's blocks serve only YOLO parts that are swapped in
  max_channels: 1024
  family:
    _target_: openwater.parts.C2fFamily
    width: ${model.width}
    depth: ${model.depth}
    max_channels: ${model.max_channels}
