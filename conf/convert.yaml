defaults:
  - _self_
  - data: seadronessee

format: coco # or yolo
output: outputs/convert # must be new or empty
