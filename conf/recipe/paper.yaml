# @package _global_
# MFEF-YOLO's recipe: SGD for 200 epochs at 640 px.
# Where the paper is silent, these are its framework's defaults of 2024.
epochs: 200
batch_size: 8
image_size: 640

recipe:
  _target_: openwater.recipes.SGDRecipe
  epochs: ${epochs}
  batch_size: ${batch_size}
  images_per_update: 64 # gradients are summed over this many images
  lr: 0.01
  final_lr_fraction: 0.01
  momentum: 0.937
  weight_decay: 0.0005
  max_grad_norm: 10.0
  warmup_epochs: 3
  min_warmup_batches: 100
  warmup_momentum: 0.8
  warmup_bias_lr: 0.1
  ema_decay: 0.9999
  ema_ramp: 2000 # updates
