# Slim-neck: a PAN of GSConv and VoV-GSCSP blocks.
defaults: [pan, _self_]

block:
  _target_: openwater.parts.VoVGSCSP
  _partial_: true
downsample:
  _target_: openwater.parts.GSConv
  _partial_: true
