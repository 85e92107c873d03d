# The papers' augmentation, with a second image blended into some (mixup).
defaults: [paper, _self_]

mixup: 0.15
