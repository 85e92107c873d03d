# DFLM-YOLO's Table 3: light backbones.
title: "DFLM-YOLO, Table 3: light backbones"
baseline: "YOLOv8s"
note: >-
  DFLM-YOLO's training settings are unknown, so these runs use MFEF-YOLO's.
  The published figures are those that its text gives.
  The text names only HGNetV2 for this table. The DSConv row is inferred, and its time is that of Table 2.
rows:
  - label: "YOLOv8s"
    experiment: yolov8s
    published: {mAP50: 0.659, ms: 2.6, params: 11.14, gflops: 28.7, derived: [mAP50]}
  - label: "HGNetV2"
    experiment: yolov8s_hgnetv2
  - label: "DSConv (inferred)"
    experiment: yolov8s_dsconv
    published: {ms: 1.2, derived: [ms]}
