# @package _global_
# MMDetection's 2× schedule: SGD for 24 epochs, with learning rate drops after 16 and 22.
defaults: [one_x, _self_]

epochs: 24
