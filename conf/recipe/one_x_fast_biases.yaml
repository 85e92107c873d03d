# @package _global_
# VarifocalNet's recipe: one_x_dense with twice the learning rate for biases.
defaults: [one_x_dense, _self_]

recipe:
  bias_lr_factor: 2
  decay_biases: false
