# @package head.box_loss
# Half CIoU and half normalised Wasserstein distance (NWD), for tiny boxes.
_target_: openwater.parts.WassersteinLoss
share: 0.5 # the rest is CIoU, since boxes much larger than `scale` get no gradient from NWD
scale: 12.8 # pixels
