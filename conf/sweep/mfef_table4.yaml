# MFEF-YOLO's Table 4: heads on P3 to P5, P2 to P5 and P2 to P4.
title: "MFEF-YOLO, Table 4: detection heads"
baseline: "P3–P5"
rows:
  - label: "P3–P5"
    experiment: mfef_ab
    published: {P: 0.829, R: 0.625, mAP50: 0.685, mAP50_95: 0.4, APs: 0.216, fps: 336.43, params: 2.8, gflops: 6.1}
  - label: "P2–P5"
    experiment: mfef_ab_four_heads
    published: {P: 0.808, R: 0.679, mAP50: 0.729, mAP50_95: 0.404, APs: 0.3, fps: 295.02, params: 2.9, gflops: 9.9}
  - label: "P2–P4"
    experiment: mfef_abc
    published: {P: 0.831, R: 0.687, mAP50: 0.735, mAP50_95: 0.41, APs: 0.287, fps: 301.62, params: 2.1, gflops: 9.4}
