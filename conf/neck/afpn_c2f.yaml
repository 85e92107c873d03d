# C2f replaces the residual units.
defaults: [afpn, _self_]

block:
  _target_: openwater.parts.C2fBlock
  _partial_: true
