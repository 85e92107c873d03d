# The DSConv that fits DFLM-YOLO's published sizes.
defaults: [yolov8, _self_]

downsample: depthwise
