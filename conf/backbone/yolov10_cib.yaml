# YOLOv10s's backbone, whose last block is C2fCIB.
defaults: [yolov10, _self_]

unit:
  _target_: openwater.parts.CompactInvertedBlock
  _partial_: true
unit_levels: [5]
