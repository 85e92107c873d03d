# DFLM-YOLO's: FC-C2f and DSConv.
defaults: [yolov8_fc, _self_]

downsample: depthwise
