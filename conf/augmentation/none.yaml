# No augmentation: images are only resized and padded.
_target_: openwater.transforms.Augmentation
mosaic: 0.0 # probability
mixup: 0.0 # probability of blending in a second image
close_mosaic: 0 # final epochs without mosaic and mixup
scale: 0.0 # zoom is drawn from 1 ± scale
translate: 0.0 # share of the image size
hsv: [0.0, 0.0, 0.0] # gains are drawn from 1 ± these
flip: 0.0 # probability
extra: [] # albumentations transforms, applied last
multiplication: null
