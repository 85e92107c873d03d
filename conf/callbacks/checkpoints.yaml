# Keep the checkpoint and the weights of every tenth epoch, in the run's checkpoints folder.
checkpoints:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  every_n_epochs: 10
  save_top_k: -1 # all of them
  save_on_train_epoch_end: true # whether or not that epoch is validated
  enable_version_counter: false # an epoch that is repeated after a kill replaces its file
