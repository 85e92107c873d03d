# Each C2f becomes FB-C2f.
defaults: [yolov8, _self_]

unit:
  _target_: openwater.parts.FasterBlock
  _partial_: true
