# @package _global_
# YOLOv8, small.
defaults: [yolov8n, _self_]

model: {width: 0.5}
