# @package _global_
# YOLO11, large.
defaults: [yolo11n, _self_]

model: {width: 1.0, depth: 1.0, max_channels: 512}
