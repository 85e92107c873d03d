# @package _global_
# YOLO11n trained on high-resolution crops with AdamW, and run at two scales.
defaults:
  - yolo11n
  - override /recipe: highres_adamw
  - _self_

crops:
  scales: [0.35, 1.25] # so that the same weights also serve at half the working size

views:
  scales: [1, 0.6]

predict_with_second_look: true
