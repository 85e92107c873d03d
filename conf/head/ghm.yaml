# RetinaNet's head with gradient-harmonised (GHM) losses.
_target_: openwater.parts.RetinaHead
depth: 4
anchor_scale: 4 # the smallest anchor's side, in strides
assigner:
  _target_: openwater.parts.MaxIoUAssigner
  positive_iou: 0.5
  background_iou: 0.4
  least_iou: 0
class_loss:
  _target_: openwater.parts.GHMClassLoss
  bins: 30
  momentum: 0.75
delta_loss:
  _target_: openwater.parts.GHMBoxLoss
  bins: 10
  momentum: 0.7
  mu: 0.02
box_gain: 10
nms_iou: 0.5
