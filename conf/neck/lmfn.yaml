# DFLM-YOLO's neck: AFPN with DRB-C2f blocks.
defaults: [afpn_c2f, _self_]

block:
  unit:
    _target_: openwater.parts.DRBUnit
    _partial_: true
