# TOOD's task-aligned head.
_target_: openwater.parts.ToodHead
depth: 6
atss_epochs: 4
initial_assigner:
  _target_: openwater.parts.ATSSAssigner
  top_k: 9
assigner:
  _target_: openwater.parts.PlainIoUAssigner
  top_k: 13
  score_power: 1
  overlap_power: 6
  min_side: 0
box_loss:
  _target_: openwater.parts.GIoULoss
box_gain: 2
nms_iou: 0.6
