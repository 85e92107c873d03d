# Subtle-YOLOv8's backbone: YOLOv8's with dynamic snake convolutions at level 3.
defaults: [yolov8, _self_]

unit:
  _target_: openwater.parts.Bottleneck
  _partial_: true
  first:
    _target_: openwater.parts.ConvNorm
    _partial_: true
    kernel: 3
  conv:
    _target_: openwater.parts.SnakeConv
    _partial_: true
    as_released: ${oc.select:model.as_released,false}
unit_levels: [3]
