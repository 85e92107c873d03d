# MFEF-YOLO's neck: a PAN with C3k2_Faster, DySample and CMFFM fusion.
defaults: [pan_faster_dysample, _self_]

fusion:
  _target_: openwater.parts.CMFFM
  _partial_: true
