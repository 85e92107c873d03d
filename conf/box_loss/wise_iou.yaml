# @package head.box_loss
# Wise-IoU v3, which gives ordinary boxes more of the gradient than the best and the worst.
_target_: openwater.parts.WiseIoULoss
alpha: 1.9
delta: 3.0
half_life: 7000 # batches, of the running mean error; shorten it for a run that has fewer
weighted: true # by the head's own weights, as the other box losses are
