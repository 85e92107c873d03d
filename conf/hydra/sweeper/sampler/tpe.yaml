# Random trials at first, and then more of those near the best.
_target_: optuna.samplers.TPESampler
seed: 0
n_startup_trials: 10
