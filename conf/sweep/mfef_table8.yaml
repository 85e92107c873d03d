# MFEF-YOLO's Table 8: SPPF, DBSPPF and four other pooling blocks.
title: "MFEF-YOLO, Table 8: pooling blocks"
baseline: "SPPF"
rows:
  - label: "SPPF"
    experiment: yolo11n
    published: {P: 0.842, R: 0.605, mAP50: 0.661, mAP50_95: 0.393, APs: 0.226, fps: 364.28, params: 2.6, gflops: 6.3}
  - label: "FocalModulation"
    experiment: yolo11n_focal_modulation
    published: {P: 0.787, R: 0.625, mAP50: 0.658, mAP50_95: 0.395, APs: 0.216, params: 2.7, gflops: 6.4}
  - label: "SPPF-LSKA"
    experiment: yolo11n_sppf_lska
    published: {P: 0.86, R: 0.614, mAP50: 0.661, mAP50_95: 0.398, APs: 0.228, params: 2.9, gflops: 6.5}
  - label: "Efficient-SPPF"
    experiment: yolo11n_efficient_sppf
    published: {P: 0.776, R: 0.629, mAP50: 0.653, mAP50_95: 0.391, APs: 0.222, params: 2.6, gflops: 6.4}
  - label: "RFB"
    experiment: yolo11n_rfb
    published: {P: 0.791, R: 0.615, mAP50: 0.659, mAP50_95: 0.394, APs: 0.235, params: 2.7, gflops: 6.5}
  - label: "DBSPPF"
    experiment: mfef_a
    published: {P: 0.814, R: 0.628, mAP50: 0.675, mAP50_95: 0.399, APs: 0.229, fps: 367.56, params: 2.8, gflops: 6.5}
