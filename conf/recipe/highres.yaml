# @package _global_
# The papers' recipe on 640 px crops of frames resized to 1920 px.
defaults: [paper, _self_]

working_size: 1920

trainer:
  check_val_every_n_epoch: 5 # a validation frame has nine times the pixels
