# AFPN with C2f blocks in place of its residual units.
defaults: [afpn, _self_]

block:
  _target_: openwater.parts.C2fBlock
  _partial_: true
