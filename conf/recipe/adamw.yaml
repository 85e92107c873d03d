# @package _global_
# AdamW with an update every 8 images, for your own data; recipe.optim names any other optimiser.
epochs: 200
batch_size: 8
image_size: 640

recipe:
  _target_: openwater.recipes.OptimizerRecipe
  optim: # any other key here is an argument of that class, such as betas
    _target_: torch.optim.AdamW
    _partial_: true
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
