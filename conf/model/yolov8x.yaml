# @package _global_
# YOLOv8, extra large.
defaults: [yolov8n, _self_]

model: {width: 1.25, depth: 1.0, max_channels: 512}
