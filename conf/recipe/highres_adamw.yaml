# @package _global_
# High-resolution crops with AdamW and an update after every batch, for small data sets.
epochs: 200
batch_size: 8
image_size: 640
working_size: 1920

recipe:
  _target_: openwater.recipes.AdamWRecipe
  epochs: ${epochs}
  batch_size: ${batch_size}
  images_per_update: 8
  average_loss: true
  max_grad_norm: 10.0
  lr: 0.003
  lr_decay: cosine
  smooth_decay: true
  final_lr_fraction: 0.01
  weight_decay: 0.05
  warmup_epochs: 0
  min_warmup_batches: 50
  ema_decay: 0.9999
  ema_ramp: 2000 # updates

trainer:
  check_val_every_n_epoch: 5
