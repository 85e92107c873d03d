# YOLOv8's head with ReLU activations, for YOLOv6n.
defaults: [yolov8, _self_]

activation: relu
