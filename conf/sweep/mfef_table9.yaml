# MFEF-YOLO's Table 9: IMFFNet, CGAFusion, CSFCN and Slim-neck.
title: "MFEF-YOLO, Table 9: necks"
baseline: "IMFFNet"
note: >-
  Slim-neck's published size includes layers that are never called, which are left out here.
rows:
  - label: "IMFFNet"
    experiment: yolo11n_imffnet
    published: {P: 0.837, R: 0.707, mAP50: 0.761, mAP50_95: 0.432, APs: 0.321, params: 2.1, gflops: 11.9}
  - label: "CGAFusion"
    experiment: yolo11n_cgafusion
    published: {P: 0.835, R: 0.698, mAP50: 0.745, mAP50_95: 0.423, APs: 0.301, params: 2.2, gflops: 14.3}
  - label: "CSFCN"
    experiment: yolo11n_csfcn
    published: {P: 0.824, R: 0.712, mAP50: 0.749, mAP50_95: 0.427, APs: 0.309, params: 2.0, gflops: 10.8}
  - label: "Slim-neck"
    experiment: yolo11n_slimneck
    published: {P: 0.814, R: 0.692, mAP50: 0.723, mAP50_95: 0.404, APs: 0.291, params: 2.0, gflops: 9.2}
  - label: "[66]"
    not_built: The paper's reference [66] could not be identified.
    published: {P: 0.861, R: 0.702, mAP50: 0.742, mAP50_95: 0.424, APs: 0.319, params: 4.4, gflops: 29.3}
