# MFEF-YOLO's Table 5: C3k2_Faster, DySample and CMFFM, added in turn.
title: "MFEF-YOLO, Table 5: the parts of IMFFNet"
baseline: "A+B+C"
rows:
  - label: "A+B+C"
    experiment: mfef_abc
    published: {P: 0.831, R: 0.687, mAP50: 0.735, mAP50_95: 0.41, APs: 0.287, fps: 301.62, params: 2.1, gflops: 9.4}
  - label: "+ C3k2_Faster"
    experiment: mfef_abc_faster
    published: {P: 0.848, R: 0.694, mAP50: 0.746, mAP50_95: 0.422, APs: 0.301, fps: 304.75, params: 2.1, gflops: 9.2}
  - label: "+ DySample"
    experiment: mfef_abc_dysample
    published: {P: 0.81, R: 0.72, mAP50: 0.763, mAP50_95: 0.422, APs: 0.286, fps: 294.59, params: 2.1, gflops: 9.2}
  - label: "+ CMFFM (MFEF-YOLO)"
    experiment: mfef_full
    published: {P: 0.836, R: 0.718, mAP50: 0.771, mAP50_95: 0.435, APs: 0.317, fps: 256.73, params: 2.3, gflops: 11.7}
