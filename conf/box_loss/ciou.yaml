# @package head.box_loss
# The complete IoU (CIoU) loss, which both papers use.
_target_: openwater.parts.CIoULoss
