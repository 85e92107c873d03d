# MFEF-YOLO's Table 7: other detectors on TPDNV.
title: "MFEF-YOLO, Table 7: other detectors on TPDNV"
baseline: "MFEF-YOLO"
whole_models: true
data: tpdnv
split: test
note: >-
  The paper names no variant of Faster R-CNN, GHM, TOOD, VarifocalNet or YOLOX, so each is inferred from its
  size. Their published GFLOPs appear to count a multiply-accumulate once, where the other rows' and ours count
  it twice. YOLOv10n's published size includes the head that only trains.
rows:
  - label: "Faster R-CNN"
    experiment: faster_rcnn
    published: {mAP50: 0.283, mAP50_95: 0.137, params: 41.4, gflops: 164.0, ms: 33.4, fps: 29.1}
  - label: "GHM"
    experiment: ghm
    published: {mAP50: 0.261, mAP50_95: 0.118, params: 55.4, gflops: 219.0, ms: 38.2, fps: 25.6}
  - label: "TOOD"
    experiment: tood
    published: {mAP50: 0.374, mAP50_95: 0.180, params: 32.0, gflops: 154.0, ms: 39.7, fps: 24.9}
  - label: "VarifocalNet"
    experiment: varifocalnet
    published: {mAP50: 0.357, mAP50_95: 0.168, params: 32.7, gflops: 147.0, ms: 36.8, fps: 26.6}
  - label: "YOLOX"
    experiment: yolox_s
    published: {mAP50: 0.473, mAP50_95: 0.172, params: 8.9, gflops: 13.3, ms: 8.2, fps: 104.3}
  - label: "YOLOv8n"
    experiment: yolov8n
    published: {mAP50: 0.448, mAP50_95: 0.223, params: 3.0, gflops: 8.1, ms: 5.7, fps: 98.0}
  - label: "YOLOv10n"
    experiment: yolov10n
    published: {mAP50: 0.428, mAP50_95: 0.216, params: 2.7, gflops: 8.2, ms: 7.4, fps: 114.9}
  - label: "YOLO11n"
    experiment: yolo11n
    published: {mAP50: 0.444, mAP50_95: 0.225, params: 2.6, gflops: 6.3, ms: 5.9, fps: 114.4}
  - label: "YOLO-Remote"
    experiment: yolo_remote
    published: {mAP50: 0.435, mAP50_95: 0.218, params: 3.1, gflops: 8.3, ms: 8.0, fps: 106.4}
  - label: "Improved-yolov8"
    not_built: The paper's reference [55] could not be identified.
    published: {mAP50: 0.466, mAP50_95: 0.217, params: 1.5, gflops: 16.7, ms: 9.3, fps: 64.5}
  - label: "Subtle-YOLOv8"
    experiment: subtle_yolov8
    published: {mAP50: 0.472, mAP50_95: 0.216, params: 11.8, gflops: 72.8, ms: 15.5, fps: 55.2}
  - label: "MFEF-YOLO"
    experiment: mfef_full
    published: {mAP50: 0.474, mAP50_95: 0.228, params: 2.3, gflops: 11.7, ms: 11.8, fps: 72.7}
