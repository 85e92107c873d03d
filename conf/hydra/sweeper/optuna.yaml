# Search the keys that are given as interval(), range() or choice() with Optuna.
defaults:
  - sampler: tpe
  - _self_

_target_: OptunaSweeper # only its name, as openwater calls Optuna itself
metric: AP # or AP50, APs, P, R, mAP50, mAP50_95, or one class's, such as swimmer/AP
direction: maximize
n_trials: 20 # in all; raise it to go on with a search
n_jobs: null # trials at once; null follows `jobs`
study_name: null
params: {} # key: values, as on the command line
