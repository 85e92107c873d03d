# The PAN of YOLOv5 and YOLOX, in which a 1×1 convolution narrows each top-down map.
defaults: [pan, _self_]

narrow: true
