# GCNet's ResNet-50, with a global context block in every residual block of C3 to C5.
defaults: [resnet50, _self_]

block_attention:
  _target_: openwater.parts.GlobalContext
  _partial_: true
  ratio: 16
block_attention_levels: [3, 4, 5]
