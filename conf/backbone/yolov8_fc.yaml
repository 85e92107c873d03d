# YOLOv8's backbone with FC-C2f blocks.
defaults: [yolov8, _self_]

unit:
  _target_: openwater.parts.FasterGLUBlock
  _partial_: true
