# MFEF-YOLO's backbone: YOLO11's with C3k2_ODConv blocks.
defaults: [yolo11, _self_]

conv:
  _target_: openwater.parts.ODConv
  _partial_: true
