# @package _global_
# YOLO11, extra large.
defaults: [yolo11n, _self_]

model: {width: 1.5, depth: 1.0, max_channels: 512}
