# MFEF-YOLO's neck: CMFFM feeds each output block.
defaults: [pan_faster_dysample, _self_]

fusion:
  _target_: openwater.parts.CMFFM
  _partial_: true
