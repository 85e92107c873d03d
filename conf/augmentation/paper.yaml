# Both papers' augmentation: mosaic, scaling, translation, HSV jitter and flips.
defaults: [none, _self_]

mosaic: 1.0
close_mosaic: 10
scale: 0.5
translate: 0.1
hsv: [0.015, 0.7, 0.4]
flip: 0.5
