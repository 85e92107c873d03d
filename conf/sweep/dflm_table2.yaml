# DFLM-YOLO's Table 2: YOLOv8s with and without DSConv.
title: "DFLM-YOLO, Table 2: DSConv"
baseline: "YOLOv8s"
note: >-
  DFLM-YOLO's training settings are unknown, so these runs use MFEF-YOLO's.
  The published figures are those that its text gives.
  The textbook form is not a row of the paper.
rows:
  - label: "YOLOv8s"
    experiment: yolov8s
    published: {mAP50: 0.659, ms: 2.6, params: 11.14, gflops: 28.7, derived: [mAP50]}
  - label: "DSConv"
    experiment: yolov8s_dsconv
    published: {ms: 1.2}
  - label: "DSConv, textbook form"
    experiment: yolov8s_dsconv_textbook
