# DFLM-YOLO's backbone: YOLOv8's with FC-C2f blocks and DSConv downsampling.
defaults: [yolov8_fc, _self_]

downsample: depthwise
