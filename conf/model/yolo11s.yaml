# @package _global_
# YOLO11, small.
defaults: [yolo11n, _self_]

model: {width: 0.5}
