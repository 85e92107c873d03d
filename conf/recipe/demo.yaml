# @package _global_
# Enough for data=demo in a few minutes on two cores. It says nothing about the papers.
defaults: [paper, _self_]

epochs: 8
image_size: 160

recipe:
  images_per_update: 8
  final_lr_fraction: 0.1
  warmup_epochs: 0
  min_warmup_batches: 10

trainer:
  check_val_every_n_epoch: 4
