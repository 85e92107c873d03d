# VarifocalNet's FPN: TOOD's, with a ReLU between the extra levels.
defaults: [fpn, _self_]

extension: convolve_rectified
