# @package _global_
defaults: [yolov8n, _self_]

model: {width: 0.5}
