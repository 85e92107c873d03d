"""Mirroring runs to Weights & Biases. It never prompts, never waits for ever, and uploads no file unasked."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from openwater.config.train import LoggerSettings
from openwater.processes import Interrupted

log = logging.getLogger(__name__)

START_SECONDS = 30
FINISH_SECONDS = 120


class Tracker:
    """Does nothing without a W&B run, as under `logger=none`."""

    def __init__(self, run: Any = None) -> None:
        self.run = run

    def log_epoch(self, row: dict[str, Any]) -> None:
        if self.run and int(row["epoch"]) >= self.run.step:
            values = {name: float(value) for name, value in row.items() if value not in (None, "")}
            self.run.log(values, step=int(row["epoch"]), commit=True)

    def log_result(self, result: dict[str, Any], weights: Path | None) -> None:
        if self.run:
            self.run.summary.update({key: result[key] for key in ("metrics", "profile", "best_epoch")})
            if weights:
                self.run.log_artifact(weights, f"weights-{result['id']}", "model")

    def log_table(self, name: str, columns: list[str], rows: list[list[Any]]) -> None:
        if self.run:
            import wandb

            self.run.log({name: wandb.Table(columns=list(columns), data=rows, allow_mixed_types=True)})


@contextmanager
def wandb_run(logger: LoggerSettings, folder: Path, **description: Any) -> Iterator[Tracker]:
    """One W&B run, finished with the exit status of the block. `description` goes to `wandb.init`."""
    if logger.mode == "disabled":
        yield Tracker()
        return
    import wandb  # slow to import, and `logger=none` needs none of it

    # An explicit mode would overrule WANDB_MODE, and what `wandb offline` or `wandb disabled` has stored.
    chosen: Any = wandb.setup(wandb.Settings(silent=True)).settings.mode
    mode = chosen if logger.mode == "auto" else logger.mode
    run, status = _start(replace(logger, mode=mode), folder, description), 1
    try:
        yield Tracker(run)
        status = 0
    except Interrupted as stop:
        status = stop.exit_status
        raise
    finally:
        run.finish(exit_code=status)
        wandb.teardown()


def _start(logger: LoggerSettings, folder: Path, description: dict[str, Any]) -> Any:
    import wandb

    def start(mode: Any, **options: Any) -> Any:
        settings = wandb.Settings(
            silent=True,
            init_timeout=START_SECONDS,
            finish_timeout=FINISH_SECONDS,
            # The config and the figures are the record: not the terminal, the checkout or the environment.
            console="off",
            disable_git=True,
            save_code=False,
            x_disable_meta=True,
            x_save_requirements=False,
            x_disable_stats=mode != "online",
        )
        account: Any = {"project": logger.project, "entity": logger.entity}
        return wandb.init(dir=folder, mode=mode, settings=settings, **account, **description, **options)

    folder.mkdir(parents=True, exist_ok=True)
    mode = logger.mode
    if mode == "online":
        try:
            if wandb.login(prompt=False, verify=False):
                run = start(mode, resume="allow")
                log.info(f"W&B: {run.url}")
                return run
        except wandb.Error as error:
            log.warning(f"W&B cannot be reached, so this run is logged offline: {error}")
            wandb.teardown()
        mode = "offline"
    # Offline runs cannot resume. The new one is given the whole history, so the old one would only double it.
    for earlier in folder.glob(f"wandb/offline-run-*-{description.get('id')}"):
        shutil.rmtree(earlier, ignore_errors=True)
    return start(mode)
