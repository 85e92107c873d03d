# DFLM-YOLO's neck: each C2f becomes DRB-C2f.
defaults: [afpn_c2f, _self_]

block:
  unit:
    _target_: openwater.parts.DRBUnit
    _partial_: true
