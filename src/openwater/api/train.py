"""`train` and `sweep`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from hydra.core.utils import env_override

from openwater.api.hosting import invoked, restoring_libraries
from openwater.config.invocation import ConfigDirs, read_invocation
from openwater.errors import OpenwaterError
from openwater.experiments.sweeps.expansion import Request, asks_for_sweep, expand

if TYPE_CHECKING:
    import pandas as pd

    from openwater.experiments.runs.stored import Run


def train(*overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> "Run":
    """Trains one model, and returns its run. A finished run is not trained again, and a stopped one resumes.

    >>> run = openwater.train("data.limit=64", experiment="mfef_full", data={"root": "flights"}, epochs=20)
    >>> run.path, run.metrics["AP"], run.history
    """
    with invoked("train", overrides, config_dir, keys) as invocation:
        if asks_for_sweep(invocation):
            raise OpenwaterError("sweep= and hydra.mode=MULTIRUN make many runs. Use openwater.sweep.")
        (run,) = _train_all(expand(invocation.configs, invocation.overrides, multirun=False))
    return run


def sweep(*overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> "pd.DataFrame":
    """Trains a run for each value of a key, or each row of `sweep=`. Returns them as `read_runs` does.

    A search with `hydra/sweeper=optuna` adds each run's `trial`, the values that it tried, and its `score`.

    >>> table = openwater.sweep("neck=pan,imffnet", "seed=0,1,2", data={"root": "flights"})
    """
    with invoked("train", overrides, config_dir, keys) as invocation:
        request = expand(invocation.configs, invocation.overrides, multirun=True)
        lines = _search(request) if request.search else [({}, run) for run in _train_all(request)]

    import pandas as pd

    from openwater.experiments.runs.stored import read_runs

    runs = [run for _, run in lines if run]
    outputs = {run.path.parent for run in runs if run.status == "finished"}
    stored = {line["path"]: line for output in outputs for line in read_runs(output).to_dict("records")}
    for run in runs:  # a dry run has stored nothing
        stored.setdefault(
            run.path, {"name": run.name, "status": run.status, "id": run.get("id"), "path": run.path}
        )
    # A trial's columns come first, and have the last word.
    return pd.DataFrame([trial | stored[run.path] | trial if run else trial for trial, run in lines])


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


def _train_all(request: Request) -> list["Run"]:
    with _training(request):
        from openwater.experiments.sweeps.sweep import Sweep

        planned = Sweep(request)
        planned.check()
        if planned.settings.dry_run:
            planned.estimate()
            return planned.runs()
        planned.train()
        planned.score_held_out_splits()
        planned.score_corruptions()
        planned.summarise()
    return planned.runs()


def _search(request: Request) -> list[tuple[dict[str, Any], "Run | None"]]:
    with _training(request):
        from openwater.experiments.sweeps.search import Search

        return Search(request).run()


@contextmanager
def _training(request: Request) -> Iterator[None]:
    """The slow imports begin here, after a typing mistake would have been caught."""
    with env_override(request.hydra.environment), restoring_libraries():
        from openwater.experiments.sweeps.launch import ending_the_fork_server

        with ending_the_fork_server():
            yield
