# YoloOW's PAN, in which each top-down block also reads the next finer level.
defaults: [pan, _self_]

junction:
  _target_: openwater.parts.ThreeScaleJunction
  _partial_: true
