# Every trial is drawn at random.
_target_: optuna.samplers.RandomSampler
seed: 0
