# @package _global_
defaults: [yolo11n, _self_]

model: {width: 0.5}
