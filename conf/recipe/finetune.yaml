# @package _global_
# For `weights=…`: shorter and gentler than training from scratch.
defaults: [paper, _self_]

epochs: 40

recipe:
  images_per_update: 16
  lr: 0.002
  final_lr_fraction: 0.05
  warmup_epochs: 1
  min_warmup_batches: 30
  warmup_bias_lr: 0.01
  freeze_backbone: false
