# Faster R-CNN's head with Libra R-CNN's balanced sampling and balanced L1 loss.
defaults: [faster_rcnn, _self_]

anchor_sampler:
  max_background_ratio: 5
region_sampler:
  _target_: openwater.parts.BalancedSampler
  bins: 3
delta_loss:
  _target_: openwater.parts.BalancedL1Loss
  alpha: 0.5
  gamma: 1.5
