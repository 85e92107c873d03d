# YOLOv8's backbone with DSConv as a depthwise and a pointwise convolution.
defaults: [yolov8, _self_]

downsample: separable
