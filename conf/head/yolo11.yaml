# YOLO11's head: YOLOv8's with a lighter classification branch.
defaults: [yolov8, _self_]

separable: true
