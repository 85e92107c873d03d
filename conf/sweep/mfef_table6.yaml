# MFEF-YOLO's Table 6: other detectors on SeaDronesSee.
title: "MFEF-YOLO, Table 6: other detectors on SeaDronesSee"
baseline: "MFEF-YOLO"
whole_models: true
note: >-
  The paper names no variant of the two-stage detectors, so each is inferred from its size. Their published
  GFLOPs appear to count a multiply-accumulate once, where the other rows' and ours count it twice.
  YOLOv10n's published size includes the head that only trains.
rows:
  - label: "Libra R-CNN"
    experiment: libra_rcnn
    published: {mAP50: 0.572, mAP50_95: 0.373, params: 41.6, gflops: 217.0, ms: 40.7, fps: 23.8}
  - label: "Faster R-CNN"
    experiment: faster_rcnn
    published: {mAP50: 0.567, mAP50_95: 0.361, params: 41.4, gflops: 207.0, ms: 38.5, fps: 25.1}
  - label: "GCNet"
    experiment: gcnet
    published: {mAP50: 0.595, mAP50_95: 0.383, params: 46.5, gflops: 260.0, ms: 128.2, fps: 15.5}
  - label: "HRNet"
    experiment: hrnet
    published: {mAP50: 0.571, mAP50_95: 0.369, params: 46.9, gflops: 286.0, ms: 55.2, fps: 17.8}
  - label: "Res2Net"
    experiment: res2net
    published: {mAP50: 0.587, mAP50_95: 0.370, params: 61.0, gflops: 294.0, ms: 54.1, fps: 18.2}
  - label: "YOLOv8n"
    experiment: yolov8n
    published: {mAP50: 0.663, mAP50_95: 0.392, params: 3.0, gflops: 8.1, ms: 1.9, fps: 333.3}
  - label: "YOLOv10n"
    experiment: yolov10n
    published: {mAP50: 0.643, mAP50_95: 0.381, params: 2.7, gflops: 8.2, ms: 2.3, fps: 384.6}
  - label: "YOLO11n"
    experiment: yolo11n
    published: {mAP50: 0.661, mAP50_95: 0.393, params: 2.6, gflops: 6.3, ms: 1.7, fps: 364.3}
  - label: "YOLO11s"
    experiment: yolo11s
    published: {mAP50: 0.699, mAP50_95: 0.429, params: 9.4, gflops: 21.3, ms: 2.3, fps: 331.6}
  - label: "YOLO-Remote"
    experiment: yolo_remote
    published: {mAP50: 0.642, mAP50_95: 0.381, params: 3.1, gflops: 8.3, ms: 1.9, fps: 344.8}
  - label: "Improved-yolov8"
    not_built: The paper's reference [55] could not be identified.
    published: {mAP50: 0.740, mAP50_95: 0.419, params: 1.5, gflops: 16.7, ms: 4.1, fps: 196.1}
  - label: "MFEF-YOLO"
    experiment: mfef_full
    published: {mAP50: 0.771, mAP50_95: 0.435, params: 2.3, gflops: 11.7, ms: 3.0, fps: 256.7}
