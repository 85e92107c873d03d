# @package _global_
# The 1× schedule at the learning rate of single-stage detectors, 0.01.
defaults: [one_x, _self_]

recipe:
  lr: 0.01
