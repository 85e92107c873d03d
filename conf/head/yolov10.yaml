# YOLOv10's one-to-many and one-to-one heads, which need no NMS.
defaults: [yolo11, _self_]

_target_: openwater.parts.DualYoloHead
nms_iou: 1.0 # suppresses nothing
