"""Mirroring runs to Weights & Biases. It never prompts or stops a run, and uploads no file unasked."""

import logging
import os
import shlex
import shutil
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from openwater.config.train import LoggerSettings
from openwater.environment import with_variables
from openwater.processes import Interrupted
from openwater.training.history import validation_values

log = logging.getLogger(__name__)

START_SECONDS = 30
FINISH_SECONDS = 15
UPLOAD_SECONDS = 120  # in place of that, with weights
WHOLE_COPY = "-whole"  # ends the id of an offline run that began online
# With these, `wandb agent` gives the command that it starts one run, whatever id that asks for.
AGENT_VARIABLES = ("WANDB_SWEEP_ID", "WANDB_RUN_ID", "WANDB_SWEEP_PARAM_PATH")


class Tracker:
    """One W&B run. If it fails, an offline run takes its place, and is told everything anew."""

    def __init__(self, logger: LoggerSettings, folder: Path, description: dict[str, Any]) -> None:
        self.logger, self.folder, self.description = logger, folder, description
        self.run: Any = None  # none under `logger=none`
        self.told: list[Callable[[Any], object]] = []

    def log_epoch(self, row: dict[str, Any]) -> None:
        def tell(run: Any) -> None:
            if row["epoch"] >= run.step:  # a resumed online run has the earlier ones
                run.log(dict(row), step=row["epoch"], commit=True)

        self._tell(tell)

    def log_means(self, metrics: Sequence[dict[str, Any]]) -> None:
        """Of the seeds of one setting, which all have the same metrics."""
        seeds = [validation_values(one) for one in metrics]
        means = {name: statistics.fmean(seed[name] for seed in seeds) for name in seeds[0]}
        self._tell(lambda run: run.summary.update(means))

    def log_result(self, result: dict[str, Any], weights: Path | None) -> None:
        summary = {key: result[key] for key in ("metrics", "profile", "best_epoch")}
        # A W&B sweep ranks by the summary, so that has the best weights' metrics, not the last epoch's.
        summary |= validation_values(result["metrics"])
        self._tell(lambda run: run.summary.update(summary))
        if weights:
            self._tell(lambda run: run.log_artifact(weights, f"weights-{result['id']}", "model"))

    def log_table(self, name: str, columns: list[str], rows: list[list[Any]]) -> None:
        def tell(run: Any) -> None:
            import wandb

            run.log({name: wandb.Table(columns=list(columns), data=rows, allow_mixed_types=True)})

        self._tell(tell)

    def start(self) -> None:
        import wandb  # slow to import, and `logger=none` needs none of it

        try:
            # An explicit mode would overrule WANDB_MODE, and what `wandb offline` or `wandb disabled` stored.
            chosen = wandb.setup(wandb.Settings(silent=True)).settings.mode
            mode = chosen if self.logger.mode == "auto" else self.logger.mode
            if mode == "online" and not wandb.login(prompt=False, verify=False):
                mode = "offline"
            if mode != "disabled":
                self._open(mode)
        except Exception as error:
            self._go_offline(f"W&B cannot be reached ({_first_line(error)})")

    def finish(self, status: int) -> None:
        try:
            if self.run:
                _finish_uploading(self.run, status)
        except Exception as error:
            self._go_offline(_describe_failure(error))
            with suppress(Exception):
                self.run.finish(exit_code=status)
        finally:
            _stop_service()

    def _tell(self, tell: Callable[[Any], object]) -> None:
        if self.run:
            self.told.append(tell)
            try:
                tell(self.run)
            except Exception as error:
                self._go_offline(_describe_failure(error))

    def _go_offline(self, cause: str) -> None:
        with suppress(Exception):
            self.run.finish(exit_code=1)  # or its threads would go on, and print tracebacks
        _stop_service()
        try:
            self._open("offline")
            for tell in self.told:
                tell(self.run)
        except Exception as error:
            self.run = None
            log.warning(
                f"{cause}, and cannot log offline ({_first_line(error)}). {self.folder} lacks nothing."
            )
        else:
            command = f"wandb sync {shlex.quote(str(Path(self.run.dir).parent))}"
            log.warning(
                f"{cause}, so this run is logged offline. Once it has ended, upload it with: {command}"
            )

    def _open(self, mode: Any) -> None:
        import wandb

        settings = wandb.Settings(
            silent=True,
            init_timeout=START_SECONDS,
            finish_timeout=UPLOAD_SECONDS if self.logger.upload_weights else FINISH_SECONDS,
            finish_timeout_raises=True,
            # The config and the figures are the record: not the terminal, the checkout or the environment.
            console="off",
            disable_git=True,
            save_code=False,
            x_disable_meta=True,
            x_save_requirements=False,
            x_disable_stats=mode != "online",
        )
        keys: dict[str, Any] = {
            "project": self.logger.project,
            "entity": self.logger.entity,
        } | self.description
        if mode == "online":
            keys["resume"] = "allow"
        self.folder.mkdir(parents=True, exist_ok=True)
        # Offline runs cannot resume. This one is given the whole history, which syncing those would double.
        for earlier in self.folder.glob(f"wandb/offline-run-*-{keys.get('id')}*"):
            shutil.rmtree(earlier, ignore_errors=True)
        # Syncing also adds to whatever the server has under that id already.
        is_copy = mode == "offline" and any(self.folder.glob(f"wandb/run-*-{keys.get('id')}"))
        if is_copy:
            keys["id"] += WHOLE_COPY
        with with_variables({"WANDB_RUN_ID": keys["id"]} if is_copy and is_under_agent() else {}):
            self.run = wandb.init(dir=self.folder, mode=mode, settings=settings, **keys)
        self.description["id"] = self.run.id  # W&B may have chosen it
        if mode == "online":
            log.info(f"W&B: {self.run.url}")


@contextmanager
def wandb_run(logger: LoggerSettings, folder: Path, **description: Any) -> Iterator[Tracker]:
    """One W&B run, finished with the exit status of the block. `description` goes to `wandb.init`."""
    tracker, status = Tracker(logger, folder, description), 1
    if logger.mode == "disabled":
        yield tracker
        return
    try:
        tracker.start()
        yield tracker
        status = 0
    except Interrupted as stop:
        status = stop.exit_status
        raise
    finally:
        tracker.finish(status)


def is_under_agent() -> bool:
    return bool(os.environ.get("WANDB_SWEEP_ID"))


def apart_from_agent() -> AbstractContextManager[None]:
    """Within this, and in the processes that it starts, each job opens a W&B run of its own."""
    return with_variables(dict.fromkeys(AGENT_VARIABLES))


def _stop_service() -> None:
    """W&B's own process, which may be dead already. The next run starts another."""
    import wandb

    with suppress(Exception, SystemExit):  # it would exit with the status of that process
        wandb.teardown()


def _finish_uploading(run: Any, status: int) -> None:
    own_log = Path(run.settings.log_internal)
    run.finish(exit_code=status)
    # After a refusal, as by a proxy, W&B sends nothing more, and says so nowhere else.
    if own_log.exists() and b"filestream: fatal error" in own_log.read_bytes():
        raise ConnectionRefusedError


def _describe_failure(error: Exception) -> str:
    if isinstance(error, TimeoutError | ConnectionRefusedError):
        return "W&B's server did not take all of the data"
    return f"W&B has failed ({_first_line(error)})"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
