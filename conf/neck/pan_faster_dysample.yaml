# DySample replaces nearest-neighbour upsampling.
defaults: [pan_faster, _self_]

upsample:
  _target_: openwater.parts.DySample
  _partial_: true
