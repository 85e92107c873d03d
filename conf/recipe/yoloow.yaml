# @package _global_
# YoloOW's recipe: SGD for 300 epochs at 1280 px.
# It trains from scratch, whereas the authors start from a checkpoint of theirs.
defaults: [paper, _self_]

epochs: 300
batch_size: 4
image_size: 1280

recipe:
  max_grad_norm: null
  final_lr_fraction: 0.1
  lr_decay: cosine
