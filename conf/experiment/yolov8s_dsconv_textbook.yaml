# @package _global_
# YOLOv8s with depthwise separable downsampling in its textbook form.
defaults:
  - yolov8s
  - override /backbone: yolov8_dsconv_textbook
  - _self_
