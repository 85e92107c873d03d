"""Train a model, or a sweep of them. Finished runs are skipped and interrupted ones resume.

  openwater train experiment=mfef_full data.root=PATH
  openwater train data=demo recipe=demo
  openwater train experiment=mfef_full -m neck=imffnet,csfcn,slimneck
  openwater train -m sweep=mfef_table3 seed=0,1,2 dry_run=true
  openwater train weights=runs/RUN recipe=finetune data.root=PATH

Main keys: experiment, sweep, model, backbone, pooling, neck, head, augmentation, recipe, data,
data.root, data.limit, epochs, batch_size, image_size, seed, logger, jobs, output, trainer.*
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from openwater.config.invocation import Invocation


def run(invocation: "Invocation") -> None:
    from openwater.experiments.sweeps.expansion import expand

    request = expand(invocation.configs, invocation.overrides, True)

    from openwater.experiments.sweeps.sweep import (
        run_sweep,  # slow to import, so a typing mistake is caught first
    )

    run_sweep(request)
