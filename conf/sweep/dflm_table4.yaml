# DFLM-YOLO's Table 4: C2f, FB-C2f and FC-C2f.
title: "DFLM-YOLO, Table 4: FC-C2f"
baseline: "YOLOv8s"
note: >-
  DFLM-YOLO's training settings are unknown, so these runs use MFEF-YOLO's.
  The published figures are those that its text gives.
rows:
  - label: "YOLOv8s"
    experiment: yolov8s
    published: {mAP50: 0.659, ms: 2.6, params: 11.14, gflops: 28.7, derived: [mAP50]}
  - label: "FB-C2f"
    experiment: yolov8s_fb
  - label: "FC-C2f"
    experiment: yolov8s_fc
    published: {ms: 1.4}
