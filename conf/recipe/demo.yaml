# @package _global_
# Enough for generated scenes in a few minutes on two cores. It says nothing about the papers.
defaults: [paper, _self_]

epochs: 8
image_size: 192

recipe:
  images_per_update: 8
  final_lr_fraction: 0.1
  warmup_epochs: 0
  min_warmup_batches: 10
  ema_ramp: 2000
