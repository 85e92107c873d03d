# VarifocalNet's head, with the varifocal loss and box refinement.
_target_: openwater.parts.VarifocalHead
depth: 3
assigner:
  _target_: openwater.parts.ATSSAssigner
  top_k: 9
box_loss:
  _target_: openwater.parts.GIoULoss
initial_gain: 1.5
box_gain: 2
nms_iou: 0.6
