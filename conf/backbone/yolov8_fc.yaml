# Each C2f becomes FC-C2f.
defaults: [yolov8, _self_]

unit:
  _target_: openwater.parts.FasterGLUBlock
  _partial_: true
