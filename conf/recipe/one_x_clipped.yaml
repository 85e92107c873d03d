# @package _global_
# GHM's recipe: one_x_dense with gradient clipping.
defaults: [one_x_dense, _self_]

recipe:
  max_grad_norm: 35
