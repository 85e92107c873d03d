# A PAN with C3k2_Faster blocks and DySample upsampling.
defaults: [pan_faster, _self_]

upsample:
  _target_: openwater.parts.DySample
  _partial_: true
