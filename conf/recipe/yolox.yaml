# @package _global_
# YOLOX's recipe: SGD for 300 epochs with cosine decay.
# From arXiv 2107.08430. Eight batches of eight images make an update.
epochs: 300
batch_size: 8
image_size: 640

recipe:
  _target_: openwater.recipes.SGDRecipe
  epochs: ${epochs}
  batch_size: ${batch_size}
  images_per_update: 64
  average_loss: true
  max_grad_norm: null
  lr: 0.01 # for 64 images; its authors scale it in proportion
  final_lr_fraction: 0.05
  lr_decay: cosine
  smooth_decay: true
  hold_epochs: 15
  momentum: 0.9
  weight_decay: 0.0005
  warmup_epochs: 5
  min_warmup_batches: 0
  warmup_power: 2
  ema_decay: 0.9998
  ema_ramp: 2000 # updates
