# YOLOX's decoupled head, with SimOTA assignment.
_target_: openwater.parts.YoloxHead
box_gain: 5.0
l1_epochs: 15 # the last ones
nms_iou: 0.65
