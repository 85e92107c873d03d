# Each C3k2 becomes C3k2_ODConv.
defaults: [yolo11, _self_]

conv:
  _target_: openwater.parts.ODConv
  _partial_: true
