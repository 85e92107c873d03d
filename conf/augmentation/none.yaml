# No augmentation: images are only resized and padded.
_target_: openwater.transforms.Augmentation
mosaic: 0.0 # probability
close_mosaic: 0 # final epochs without mosaic
scale: 0.0 # zoom is drawn from 1 ± scale
translate: 0.0 # share of the image size
hsv: [0.0, 0.0, 0.0] # gains are drawn from 1 ± these
flip: 0.0 # probability
extra: [] # albumentations transforms, applied last
multiplication: null
