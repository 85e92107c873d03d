# YOLOv10n's backbone, with SCDown into levels 4 and 5 and self-attention at the end.
defaults: [yolov8, _self_]

downsample: decoupled
attention:
  _target_: openwater.parts.C2PSA
  _partial_: true
attention_levels: [5]
