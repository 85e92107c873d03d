# YOLOX's CSPDarknet backbone, with a Focus stem.
defaults: [yolov5, _self_]

repeats: [3, 9, 9, 3]
focus: true
early_pooling: true
