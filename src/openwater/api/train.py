"""`train` and `sweep`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from openwater.api.hosting import invoked, restoring_libraries
from openwater.config.invocation import ConfigDirs, Invocation, read_invocation
from openwater.errors import OpenwaterError
from openwater.experiments.sweeps.expansion import expand

if TYPE_CHECKING:
    import pandas as pd

    from openwater.experiments.runs.job import Job
    from openwater.experiments.runs.stored import Run


def train(*overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> "Run":
    """Trains one model, and returns its run. A finished run is not trained again, and a stopped one resumes.

    >>> run = openwater.train("data.limit=64", experiment="mfef_full", data={"root": "flights"}, epochs=20)
    >>> run.path, run.metrics["AP"], run.history
    """
    with invoked("train", overrides, config_dir, keys) as invocation:
        if invocation.names_a_sweep:
            raise OpenwaterError("A sweep has many runs. Give sweep= to openwater.sweep.")
        (run,) = _train_all(invocation, multirun=False)
    return run


def sweep(*overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> "pd.DataFrame":
    """Trains a run for each value of a key, or each row of `sweep=`. Returns them as `read_runs` does.

    >>> table = openwater.sweep("neck=pan,imffnet", "seed=0,1,2", data={"root": "flights"})
    """
    with invoked("train", overrides, config_dir, keys) as invocation:
        runs = _train_all(invocation, multirun=True)

    import pandas as pd

    from openwater.experiments.runs.stored import read_runs

    outputs = {run.path.parent for run in runs if run.status == "finished"}
    stored = {line["path"]: line for output in outputs for line in read_runs(output).to_dict("records")}
    # A dry run has stored nothing.
    planned = [
        {"name": run.name, "status": run.status, "id": run.get("id"), "path": run.path} for run in runs
    ]
    return pd.DataFrame([stored.get(line["path"], line) for line in planned])


def job_configs(*overrides: str, config_dir: ConfigDirs = (), multirun: bool = True) -> dict[str, Any]:
    """The resolved config of each job that these overrides would train, by a label."""
    invocation = read_invocation("train", overrides, config_dir)
    tables, configs = expand(invocation.configs, invocation.overrides, multirun).tables, {}
    for expanded in tables:
        for label, seeds in expanded.configs.items():
            for config in seeds:
                words = [expanded.table.title, label]
                if len(seeds) > 1:
                    words.append(f"seed={config.settings.seed}")
                configs[", ".join(filter(None, words))] = config.settings.as_config()
    return configs


def _train_all(invocation: Invocation, multirun: bool) -> list["Run"]:
    request = expand(invocation.configs, invocation.overrides, multirun)

    # Slow to import, so a typing mistake is caught first.
    from openwater.experiments.sweeps.sweep import Sweep

    with restoring_libraries():
        planned = Sweep(request)
        planned.check()
        if planned.settings.dry_run:
            planned.estimate()
            return planned.runs()
        with _hiding_the_script(planned.jobs):
            planned.train()
        planned.score_held_out_splits()
        planned.summarise()
    return planned.runs()


@contextmanager
def _hiding_the_script(jobs: list["Job"]) -> Iterator[None]:
    """Each child process would run the caller's script again, but needs it only for parts defined there."""
    script = vars(sys.modules["__main__"])
    hidden: dict[str, Any] = {name: script[name] for name in ("__file__", "__spec__") if name in script}
    if not any(job.has_parts_in_main for job in jobs):
        script.pop("__file__", None)
        script["__spec__"] = None
    try:
        yield
    finally:
        script.update(hidden)
