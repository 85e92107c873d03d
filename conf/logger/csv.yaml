# Every logged value in csv/metrics.csv of the run's folder, with those of each class and of callbacks.
csv:
  _target_: lightning.pytorch.loggers.CSVLogger
  save_dir: null # the run's folder
  name: csv
