# Horizontal flips only, as in MMDetection.
defaults: [none, _self_]

flip: 0.5
