# @package _global_
# MMDetection's 1× schedule: SGD for 12 epochs.
# Eight batches of two images make an update, as on MMDetection's eight GPUs.
epochs: 12
batch_size: 2
image_size: 1344 # its 1333, as a multiple of 32

recipe:
  _target_: openwater.recipes.SGDRecipe
  epochs: ${epochs}
  batch_size: ${batch_size}
  images_per_update: 16
  average_loss: true
  max_grad_norm: null
  lr: 0.02
  bias_lr_factor: 1
  final_lr_fraction: 1
  lr_drops: [0.6667, 0.9167] # after epochs 8 and 11 of 12
  momentum: 0.9
  nesterov: false
  weight_decay: 0.0001
  decay_biases: true
  decay_norms: true
  warmup_epochs: 0
  min_warmup_batches: 0
  min_warmup_updates: 500
  warmup_lr_fraction: 0.001
  ema_decay: 0 # no average
  ema_ramp: 0
