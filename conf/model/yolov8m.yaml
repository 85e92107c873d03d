# @package _global_
# YOLOv8, medium.
defaults: [yolov8n, _self_]

model: {width: 0.75, depth: 0.67, max_channels: 768}
