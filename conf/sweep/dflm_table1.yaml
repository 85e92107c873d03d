# DFLM-YOLO's Table 1: YOLOv8s with and without small object multiplication.
title: "DFLM-YOLO, Table 1: small object multiplication"
baseline: "YOLOv8s"
note: >-
  DFLM-YOLO's training settings are unknown, so these runs use MFEF-YOLO's.
  The published figures are those that its text gives.
rows:
  - label: "YOLOv8s"
    experiment: yolov8s
    published: {per_class: {life_saving_appliances: {P: 0.782, R: 0.145, mAP50: 0.282}}}
  - label: "+ SOM"
    experiment: yolov8s_som
    published: {per_class: {life_saving_appliances: {P: 0.81, R: 0.255, mAP50: 0.354}}}
