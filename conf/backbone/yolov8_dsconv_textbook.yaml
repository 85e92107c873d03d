# DSConv as a depthwise and a pointwise layer.
defaults: [yolov8, _self_]

downsample: separable
