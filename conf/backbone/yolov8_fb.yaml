# YOLOv8's backbone with FB-C2f blocks.
defaults: [yolov8, _self_]

unit:
  _target_: openwater.parts.FasterBlock
  _partial_: true
