# A PAN whose output blocks are C3k2_Faster.
defaults: [pan, _self_]

output_unit:
  _target_: openwater.parts.FasterBlock
  _partial_: true
