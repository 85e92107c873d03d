"""What makes two runs the same run: a hash of all that decides the result, and of nothing else."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from openwater import own_code
from openwater.building import locate
from openwater.config.fields import deciding_values
from openwater.config.train import TrainSettings
from openwater.data.index import Fold, Split
from openwater.data.views import Views
from openwater.errors import OpenwaterError
from openwater.files import cache_folder, parse_yaml, write_file
from openwater.inference.prefetch import prefetch_map
from openwater.outputs import RECORD, RESULT, read_record, read_result
from openwater.signatures import signature
from openwater.training.users_callbacks import deciding_callbacks

# Of the Trainer's undeclared keys, those that change only how fast or how visibly a job runs.
WATCHING_KEYS = {"profiler", "benchmark", "detect_anomaly"}
PRECISIONS = ("fp32", "bf16", "fp16")
TRAINER_DEFAULTS = {"check_val_every_n_epoch": 1}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def split_identity(split: Split) -> str:
    """Its labels, and the sizes of its files."""
    return digest([split.fingerprint(), [frame.path.stat().st_size for frame in split.frames]])


def pixels_digest(splits: Sequence[Split]) -> str:
    """Of every file's bytes, which are read again only when a file has been touched."""
    paths = [frame.path for split in splits for frame in split.frames]
    stamps = [
        (str(path.absolute()), (stat := path.stat()).st_size, stat.st_ctime_ns, stat.st_mtime_ns)
        for path in paths
    ]
    kept = cache_folder("digests") / digest(stamps)
    if kept.exists():
        return kept.read_text()
    pixels = digest(list(prefetch_map(lambda path: zlib.crc32(path.read_bytes()), paths)))
    write_file(kept, pixels)
    return pixels


def code_identity(
    settings: TrainSettings, inputs: dict[str, Any], sources: dict[str, bytes]
) -> dict[str, str]:
    """Digests of the user's code, as an older Python gave them if the output folder has a run under those."""
    today, then = own_code.digests(sources), own_code.digests_under_python_312(sources)
    if today == then:
        return today
    settings_ids = {settings_identity(settings, inputs | {"code": then}, one) for one in PRECISIONS}
    for file in settings.output.glob("*/config.yaml"):  # 0.1.0's records have no settings id
        with suppress(OSError, yaml.YAMLError, KeyError, TypeError):
            seed = parse_yaml(file.read_bytes())["seed"]
            if file.parent.name.endswith(tuple(digest([one, seed]) for one in settings_ids)):
                return then
    return today


def settings_identities(settings: TrainSettings, inputs: dict[str, Any], pixels: str) -> dict[str, str]:
    """One for each precision. Pictures count by their size, and by their bytes where that tells runs apart.

    So ids are those that 0.1.0 gave, unless the output folder has such a run on other `pixels`.
    """
    by_size = {one: settings_identity(settings, inputs, one) for one in PRECISIONS}
    by_bytes = {one: settings_identity(settings, inputs | {"pixels": pixels}, one) for one in PRECISIONS}
    for record in _records(settings.output):
        settings_id = record.get("settings_id")
        if settings_id in by_bytes.values():
            return by_bytes
        if settings_id in by_size.values() and record.get("pixels", pixels) != pixels:
            return by_bytes
    return by_size


def _records(output: Path) -> Iterator[dict[str, Any]]:
    for file in output.glob(f"*/{RECORD}"):
        with suppress(OpenwaterError):  # some other run's damage is not this one's concern
            yield read_record(file)


def settings_identity(settings: TrainSettings, inputs: dict[str, Any], precision: str) -> str:
    """Shared by the seeds of a run. `inputs` are digests of the data, weights and user's code."""
    deciding = deciding_values(settings)
    deciding["views"] = Views().changed(settings.views).differences()
    deciding["callbacks"] = deciding_callbacks(settings.callbacks)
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


def folds_identity(settings: TrainSettings, inputs: dict[str, Any], precision: str, fold: Fold) -> str:
    """Shared by the folds of a cross-validation, which differ only in the images that they hold out."""
    data = [fold.division, settings.data.get("background"), settings.data.get("detection_cap")]
    return settings_identity(settings, inputs | {"data": data}, precision)


def deciding_config(settings: TrainSettings) -> dict[str, Any]:
    """The config without the loggers and the callbacks that only watch, whose code changes no result."""
    return settings.as_config() | {"logger": {}, "callbacks": deciding_callbacks(settings.callbacks)}


def precision_in_id(output: Path, settings_ids: dict[str, str], seed: int, here: str) -> str:
    """With `precision=auto`, a run keeps the id that its first device gave it, and other seeds join it.

    `settings_ids` has one for each precision, and `here` is what auto means on this device.
    """
    precisions = sorted(settings_ids, key=lambda precision: precision != here)
    for precision in precisions:
        for file in output.glob(f"*-{digest([settings_ids[precision], seed])}/{RECORD}"):
            if precision == here or _may_be_automatic(file.parent, here):
                return precision
    begun = {record["settings_id"] for record in _records(output) if record.get("precision_is_auto")}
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
    parameters = signature(locate(node["_target_"])).parameters if "_target_" in node else {}
    values = {str(key): canonical(value) for key, value in node.items()}
    return {
        key: value
        for key, value in values.items()
        if key not in parameters or value != canonical(parameters[key].default)
    }
