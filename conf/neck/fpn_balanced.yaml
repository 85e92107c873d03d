# Libra R-CNN's balanced feature pyramid, on top of an FPN.
defaults: [fpn, _self_]

refine:
  _target_: openwater.parts.BalancedPyramid
  _partial_: true
