# RetinaNet's FPN, whose levels 6 and 7 are convolved from the backbone's last map.
defaults: [fpn, _self_]

extension: convolve_backbone
