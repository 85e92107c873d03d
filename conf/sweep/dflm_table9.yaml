# DFLM-YOLO's Table 9: other detectors on SeaDronesSee.
title: "DFLM-YOLO, Table 9: other detectors"
baseline: "DFLM-YOLO"
whole_models: true
note: >-
  DFLM-YOLO's training settings are unknown, so rows without a recipe of their own use MFEF-YOLO's.
  The published figures are those that its text gives. YOLOv5s and YOLOv6n are as Ultralytics configures them,
  under YOLOv8's head and loss. The paper's cost for YoloOW implies 640 px, and its authors train at 1280.
  YOLOv10s's mAP50 is the 63.9% of the introduction; the stated gap to DFLM-YOLO gives 63.8%.
rows:
  - label: "YOLOv5s"
    experiment: yolov5s
    published: {mAP50: 0.654, ms: 2.3, derived: [mAP50, ms]}
  - label: "YOLOv6n"
    experiment: yolov6n
    published: {mAP50: 0.606, ms: 1.9, derived: [mAP50, ms]}
  - label: "YOLOv8n"
    experiment: yolov8n
    published: {mAP50: 0.636, ms: 1.8, derived: [mAP50, ms]}
  - label: "YOLOv9t"
    experiment: yolov9t
    published: {mAP50: 0.623, ms: 4.5, derived: [mAP50]}
  - label: "YOLOv10s"
    experiment: yolov10s
    published: {mAP50: 0.639, ms: 1.0}
  - label: "YoloOW"
    experiment: yoloow
    published: {mAP50: 0.731, ms: 4.5, params: 42, gflops: 96, derived: [params, gflops]}
  - label: "RT-DETR-R18"
    experiment: rtdetr_r18
    published: {mAP50: 0.836, ms: 4.6, params: 20, gflops: 58, derived: [mAP50, ms, params, gflops]}
  - label: "DFLM-YOLO"
    experiment: dflm_full
    published: {mAP50: 0.783, ms: 2.3, params: 3.65, gflops: 23.3, derived: [mAP50]}
