# @package _global_
# YOLO11, medium.
defaults: [yolo11n, _self_]

model: {width: 1.0, max_channels: 512}
