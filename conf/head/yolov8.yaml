# YOLOv8's anchor-free head, with the distribution focal loss.
_target_: openwater.parts.YoloHead
separable: false
assigner:
  _target_: openwater.parts.TaskAlignedAssigner
  top_k: 10
  min_side: 0 # 16 widens tiny boxes when picking candidates, as later Ultralytics releases do
box_loss:
  _target_: openwater.parts.CIoULoss
box_gain: 7.5
class_gain: 0.5
dfl_gain: 1.5
nms_iou: 0.7
