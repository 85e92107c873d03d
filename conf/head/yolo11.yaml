# YOLOv8's head with a lighter class branch.
defaults: [yolov8, _self_]

separable: true
