# @package _global_
# RT-DETR's recipe: AdamW for 72 epochs.
# The 6× schedule of arXiv 2304.08069, Table A. The learning rate is constant after the warm-up.
epochs: 72
batch_size: 16
image_size: 640

recipe:
  _target_: openwater.recipes.AdamWRecipe
  epochs: ${epochs}
  batch_size: ${batch_size}
  images_per_update: 16
  average_loss: true
  max_grad_norm: 0.1
  lr: 0.0001
  backbone_lr_factor: 0.1
  final_lr_fraction: 1
  weight_decay: 0.0001
  warmup_epochs: 0
  min_warmup_batches: 0
  min_warmup_updates: 2000
  warmup_lr_fraction: 0.001
  ema_decay: 0.9999
  ema_ramp: 2000 # updates
