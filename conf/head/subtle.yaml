# Subtle-YOLOv8's head, with Wise-IoU and branches for two maps at the finest level.
defaults: [yolov8, _self_]

finest_parts: [2, 1] # [1] reads it as one map
assigner:
  _target_: openwater.parts.PlainIoUAssigner
box_loss:
  _target_: openwater.parts.WiseIoULoss
