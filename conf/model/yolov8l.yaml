# @package _global_
# YOLOv8, large.
defaults: [yolov8n, _self_]

model: {width: 1.0, depth: 1.0, max_channels: 512}
