# MFEF-YOLO's Table 3: its four changes, added to YOLO11n in turn.
title: "MFEF-YOLO, Table 3: ablation"
baseline: "YOLO11n"
note: >-
  A is DBSPPF, B is C3k2_ODConv, C moves the heads to P2–P4, and D is IMFFNet.
  The published fall in GFLOPs with B is a counting artefact.
rows:
  - label: "YOLO11n"
    experiment: yolo11n
    published: {P: 0.842, R: 0.605, mAP50: 0.661, mAP50_95: 0.393, APs: 0.226, fps: 364.28, params: 2.6, gflops: 6.3}
  - label: "A"
    experiment: mfef_a
    published: {P: 0.814, R: 0.628, mAP50: 0.675, mAP50_95: 0.399, APs: 0.229, fps: 367.56, params: 2.8, gflops: 6.5}
  - label: "A+B"
    experiment: mfef_ab
    published: {P: 0.829, R: 0.625, mAP50: 0.685, mAP50_95: 0.4, APs: 0.216, fps: 336.43, params: 2.8, gflops: 6.1}
  - label: "A+B+C"
    experiment: mfef_abc
    published: {P: 0.831, R: 0.687, mAP50: 0.735, mAP50_95: 0.41, APs: 0.287, fps: 301.62, params: 2.1, gflops: 9.4}
  - label: "A+B+C+D (MFEF-YOLO)"
    experiment: mfef_full
    published: {P: 0.836, R: 0.718, mAP50: 0.771, mAP50_95: 0.435, APs: 0.317, fps: 256.73, params: 2.3, gflops: 11.7}
