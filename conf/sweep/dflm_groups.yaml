# DFLM-YOLO's Table 8: its eight ablation groups.
title: "DFLM-YOLO, Table 8: ablation groups"
baseline: "1: YOLOv8s"
note: >-
  DFLM-YOLO's training settings are unknown, so these runs use MFEF-YOLO's.
  The published figures are those that its text gives.
  The order of groups 2 to 5 is inferred.
  Group 7's time and parameters are group 8's, which has the same network.
rows:
  - label: "1: YOLOv8s"
    experiment: yolov8s
    published: {mAP50: 0.659, ms: 2.6, params: 11.14, gflops: 28.7, derived: [mAP50]}
  - label: "2: SOM"
    experiment: yolov8s_som
  - label: "3: DSConv"
    experiment: yolov8s_dsconv
    published: {ms: 1.2}
  - label: "4: FC-C2f"
    experiment: yolov8s_fc
    published: {ms: 1.4}
  - label: "5: LMFN"
    experiment: yolov8s_lmfn
    published: {mAP50: 0.765, derived: [mAP50]}
  - label: "6: DSConv + FC-C2f"
    experiment: dflm_bc
    published: {ms: 1.1, params: 7.93, gflops: 20.9}
  - label: "7: DSConv + FC-C2f + LMFN"
    experiment: dflm_bcd
    published: {ms: 2.3, params: 3.65, gflops: 23.3, derived: [ms, params]}
  - label: "8: DFLM-YOLO"
    experiment: dflm_full
    published: {mAP50: 0.783, ms: 2.3, params: 3.65, gflops: 23.3, derived: [mAP50]}
