# TensorBoard, in the run's tensorboard folder. It needs the extra of that name.
tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  save_dir: null # the run's folder
  name: tensorboard
  default_hp_metric: false
