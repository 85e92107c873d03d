# @package _global_
# Eight epochs at 160 px: enough to try the tools on data=demo, not to compare models.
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
