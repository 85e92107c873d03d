"""A run's folder, which is its record. Only `result.json` says that a run finished."""

import logging
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from openwater.errors import OpenwaterError
from openwater.experiments.runs.job import Job
from openwater.experiments.runs.results_version import RESULTS_VERSION, changes_since
from openwater.files import PARTIAL_SUFFIX, write_file, write_json
from openwater.inference.stored_code import STORED_PARTS
from openwater.inference.weights import BEST_WEIGHTS
from openwater.outputs import FORMAT, RECORD, RESULT, read_record, read_result
from openwater.training.checkpoints import CHECKPOINT
from openwater.training.history import history_file

log = logging.getLogger(__name__)

SUPERSEDED = ".superseded"
UNCOMPRESSED = (".bmp", ".tif", ".tiff")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, job: Job) -> "RunFolder":
        """Found by id, so a row that another table trained under another name is the same run."""
        return cls(min(job.output.glob(f"*-{job.id}"), default=job.output / f"{job.name}-{job.id}"))

    @property
    def result(self) -> dict[str, Any]:
        return read_result(self.path) if (self.path / RESULT).exists() else {"status": "unfinished"}

    @property
    def is_finished(self) -> bool:
        return self.result["status"] == "finished" and not self.has_lost_weights

    @property
    def has_lost_weights(self) -> bool:
        """They are written again from the checkpoint, or else the run is trained again."""
        return self.result["status"] == "finished" and not (self.path / BEST_WEIGHTS).exists()

    @property
    def has_progress(self) -> bool:
        return self.is_finished or (self.path / CHECKPOINT).exists()

    @property
    def epochs_done(self) -> int:
        history = history_file(self.path)
        return len(history.read_bytes().splitlines()) - 1 if self.has_progress and history.exists() else 0

    @property
    def record(self) -> dict[str, Any]:
        """`run.json`: the ids, and the results version that trained it."""
        return read_record(self.path / RECORD)

    def begin(self, job: Job) -> None:
        """Only under the job's lock."""
        if self.has_lost_weights and not self.has_progress:
            log.info(f"The results of the earlier {job.name} are kept in {self.set_aside()}")
        for leftover in self.path.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        (self.path / RESULT).unlink(missing_ok=True)
        if not self.has_progress:
            known = self.record if (self.path / RECORD).exists() else {}
            # W&B never takes an id back, so a run that is deleted and trained again needs a new one.
            wandb_id = known.get("wandb_id", f"{job.id}-{secrets.token_hex(3)}")
            record = {
                "format": FORMAT,
                "id": job.id,
                "settings_id": job.settings_id,
                "precision_is_auto": job.config.settings.trainer.precision == "auto",
                "pixels": job.pixels,
                "wandb_id": wandb_id,
                "results_version": RESULTS_VERSION,
            }
            write_json(self.path / RECORD, record)
            for module, source in job.users_sources.items():
                write_file(self.path / STORED_PARTS / f"{module}.py", source)
        write_file(
            self.path / "config.yaml",
            yaml.safe_dump(job.settings.as_config(), sort_keys=False, allow_unicode=True),
        )

    def note_precision(self, precision: str) -> list[str]:
        """Returns all that this run has trained in, on one card after another."""
        earlier = self.record.get("precisions", []) if self.has_progress else []
        precisions = list(dict.fromkeys([*earlier, precision]))
        write_json(self.path / RECORD, self.record | {"precisions": precisions})
        return precisions

    def note_origin(self, origin: dict[str, Any]) -> dict[str, Any]:
        """Returns the result's command and environment, with any others that trained its earlier epochs."""
        earlier = [one for one in self.record.get("origins", []) if self.has_progress and one != origin]
        write_json(self.path / RECORD, self.record | {"origins": [*earlier, origin]})
        return origin | {"resumed_from": earlier} if earlier else origin

    def changed_code(self, job: Job) -> list[str]:
        """What has changed in openwater, in ways that matter to this run, since it began."""
        if not self.has_progress:
            return []
        changes = changes_since(
            self.record.get("accepted_version", self.record.get("results_version", 1)), job
        )
        if "pixels" not in self.record and self._may_have_other_pixels(job):
            changes.append("it now notices edited pictures, and some were saved after the run began")
        return changes

    def _may_have_other_pixels(self, job: Job) -> bool:
        """0.1.0 kept only the files' sizes, which an edit leaves as they are if nothing is compressed."""
        began = (self.path / RECORD).stat().st_mtime
        paths = (frame.path for name in ("train", "val") for frame in job.dataset.split(name).frames)
        return any(path.suffix.lower() in UNCOMPRESSED and path.stat().st_mtime > began for path in paths)

    def accept_code(self, job: Job) -> None:
        accepted = {"accepted_version": RESULTS_VERSION, "settings_id": job.settings_id, "pixels": job.pixels}
        write_json(self.path / RECORD, self.record | accepted)

    def set_aside(self) -> Path:
        target = self.path.parent / SUPERSEDED / f"{self.path.name}-{secrets.token_hex(3)}"
        target.parent.mkdir(exist_ok=True)
        return self.path.rename(target)


def lock_for(job: Job) -> FileLock:
    """Held by whoever trains or changes a run. The system releases it if that process dies."""
    folder = job.output / ".locks"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OpenwaterError(
            f"Cannot write to {job.output}: {error.strerror}. Choose another with output=."
        ) from error
    return FileLock(folder / job.id)
