# YOLOv8's backbone with depthwise downsampling, the DSConv that fits DFLM-YOLO's published sizes.
defaults: [yolov8, _self_]

downsample: depthwise
