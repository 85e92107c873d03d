# DFLM-YOLO's Table 5: the AFPN, AFPN_C2f and LMFN necks.
title: "DFLM-YOLO, Table 5: necks"
baseline: "YOLOv8s"
note: >-
  DFLM-YOLO's training settings are unknown, so these runs use MFEF-YOLO's.
  The published figures are those that its text gives.
rows:
  - label: "YOLOv8s"
    experiment: yolov8s
    published: {mAP50: 0.659, ms: 2.6, params: 11.14, gflops: 28.7, derived: [mAP50]}
  - label: "AFPN"
    experiment: yolov8s_afpn
    published: {mAP50: 0.761, derived: [mAP50]}
  - label: "AFPN_C2f"
    experiment: yolov8s_afpn_c2f
  - label: "LMFN"
    experiment: yolov8s_lmfn
    published: {mAP50: 0.765, derived: [mAP50]}
