# YOLO-Remote's PAN, with channel attention.
# As released, a channel gate opens the top-down path, and P4 reads the N4 block's input.
defaults: [pan, _self_]

entry:
  _target_: openwater.parts.ChannelGate
  _partial_: true
joined_levels: [4]
