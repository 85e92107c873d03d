# YOLOv6's PAN, which upsamples with transposed convolutions.
defaults: [pan_narrowed, _self_]

upsample:
  _target_: openwater.parts.TransposedUpsample
  _partial_: true
