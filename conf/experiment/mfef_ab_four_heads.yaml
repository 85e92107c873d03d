# @package _global_
# A+B with heads on P2 to P5.
defaults:
  - mfef_ab
  - _self_

model:
  levels: [2, 3, 4, 5]
