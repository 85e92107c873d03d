# What a Hydra launcher composes for each job. The job's settings are already settled, so this only numbers it.
defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

job: null

hydra:
  output_subdir: null
  sweep:
    subdir: .
