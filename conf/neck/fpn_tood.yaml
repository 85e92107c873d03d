# TOOD's FPN, whose levels 6 and 7 are convolved from its own level 5.
defaults: [fpn, _self_]

extension: convolve
