# IMFFNet, CSFCN and Slim-neck on YOLO11n, as `make demo` trains them.
title: Three necks on generated scenes
baseline: IMFFNet
rows:
  - {label: IMFFNet, experiment: yolo11n_imffnet}
  - {label: CSFCN, experiment: yolo11n_csfcn}
  - {label: Slim-neck, experiment: yolo11n_slimneck}
