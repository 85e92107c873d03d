# @package _global_
# A shorter schedule at a lower learning rate, for fine-tuning from weights=RUN.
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
