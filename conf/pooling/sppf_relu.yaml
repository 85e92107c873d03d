# SPPF with ReLU activations, as in YOLOv6.
defaults: [sppf, _self_]

activation: relu
