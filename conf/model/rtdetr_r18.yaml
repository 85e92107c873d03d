# @package _global_
# RT-DETR with ResNet-18-D. It needs the rtdetr extra.
defaults:
  - /backbone: resnet18d
  - /pooling: none
  - /neck: hybrid_encoder
  - /head: rtdetr

model:
  levels: [3, 4, 5]
  width: 1.0 # of the neck and head, where 1 is 256 channels
  depth: 0.33 # this and the family's blocks serve only YOLO parts that are swapped in
  max_channels: 1024
  family:
    _target_: openwater.parts.C2fFamily
    width: ${model.width}
    depth: ${model.depth}
    max_channels: ${model.max_channels}
