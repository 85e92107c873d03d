# Stop once val/AP has not improved for 30 validations.
early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: val/AP
  mode: max
  patience: 30
  min_delta: 0.0
