# SPPF with large separable kernel attention (LSKA).
defaults: [sppf, _self_]

attention:
  _target_: openwater.parts.LSKA
  _partial_: true
