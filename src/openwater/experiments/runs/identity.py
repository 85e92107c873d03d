"""What makes two runs the same run: a hash of all that decides the result, and of nothing else."""

import hashlib
import inspect
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from openwater.building import locate
from openwater.config.fields import deciding_values
from openwater.config.train import TrainSettings
from openwater.data.index import Split
from openwater.data.views import Views
from openwater.errors import OpenwaterError
from openwater.outputs import RECORD, RESULT, read_record, read_result

# Of the Trainer's undeclared keys, those that change only how fast or how visibly a job runs.
WATCHING_KEYS = {"profiler", "benchmark", "detect_anomaly"}
TRAINER_DEFAULTS = {"check_val_every_n_epoch": 1}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def split_identity(split: Split) -> str:
    """Its labels, and the sizes of its files: enough to notice other pixels, without reading them all."""
    return digest([split.fingerprint(), [frame.path.stat().st_size for frame in split.frames]])


def settings_identity(settings: TrainSettings, inputs: dict[str, Any], precision: str) -> str:
    """Shared by the seeds of a run. `inputs` are digests of the data, weights and user's code."""
    deciding = deciding_values(settings)
    deciding["views"] = Views().changed(settings.views).differences()
    if not settings.working_size:
        del deciding["crops"]
    deciding = {key: value for key, value in deciding.items() if value}
    trainer = deciding_values(settings.trainer)
    trainer |= trainer.pop("others")
    deciding["trainer"] = {
        key: value
        for key, value in trainer.items()
        if key not in WATCHING_KEYS and value != TRAINER_DEFAULTS.get(key)
    }
    deciding["precision"] = precision
    return digest([canonical(deciding), {name: value for name, value in inputs.items() if value}])


def precision_in_id(output: Path, settings_ids: dict[str, str], seed: int, here: str) -> str:
    """With `precision=auto`, a run keeps the id that its first device gave it, and other seeds join it.

    `settings_ids` has one for each precision, and `here` is what auto means on this device.
    """
    precisions = sorted(settings_ids, key=lambda precision: precision != here)
    for precision in precisions:
        for file in output.glob(f"*-{digest([settings_ids[precision], seed])}/{RECORD}"):
            if precision == here or _may_be_automatic(file.parent, here):
                return precision
    begun = set()
    for file in output.glob(f"*/{RECORD}"):
        with suppress(OpenwaterError):  # some other run's damage is not this one's concern
            record = read_record(file)
            if record.get("precision_is_auto"):
                begun.add(record["settings_id"])
    return next((precision for precision in precisions if settings_ids[precision] in begun), here)


def _may_be_automatic(folder: Path, here: str) -> bool:
    """0.1.0 did not note it. A run that it finished in fp32 is, where there is bf16, one to compare with."""
    is_finished = (folder / RESULT).exists() and read_result(folder)["status"] == "finished"
    return bool(read_record(folder / RECORD).get("precision_is_auto", here != "bf16" or not is_finished))


def canonical(node: Any) -> Any:
    """Without arguments that are at their default, so that a new one changes no id; and with 1.0 as 1."""
    if isinstance(node, list | tuple):
        return [canonical(item) for item in node]
    if isinstance(node, float) and node.is_integer():
        return int(node)
    if not isinstance(node, dict):
        return node
    parameters = inspect.signature(locate(node["_target_"])).parameters if "_target_" in node else {}
    values = {str(key): canonical(value) for key, value in node.items()}
    return {
        key: value
        for key, value in values.items()
        if key not in parameters or value != canonical(parameters[key].default)
    }
