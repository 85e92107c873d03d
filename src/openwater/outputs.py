"""Output folders and their `result.json`. Only a repeat of a command replaces anything in one."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from openwater.errors import OpenwaterError, check_format
from openwater.files import PARTIAL_SUFFIX, slug, write_json

FORMAT = 1
RESULT = "result.json"
RECORD = "run.json"
PREDICTIONS = "predictions.json"
LABELS = "labels.json"


def write_result(folder: Path, result: dict[str, Any]) -> None:
    write_json(folder / RESULT, {"format": FORMAT, "status": "finished"} | result)


def read_result(folder: Path) -> dict[str, Any]:
    return read_record(folder / RESULT)


def read_record(path: Path) -> dict[str, Any]:
    """A result, a run's record or a sweep's manifest, unless a later openwater wrote it."""
    try:
        record = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise OpenwaterError(f"Cannot read {path}: {error}") from error
    check_format(path, record.get("format", FORMAT), FORMAT)
    return record


OUTPUTS = Path("outputs")  # for whatever is not a row of a report
INSPECTION = "inspect"  # the request of every inspection, as each may replace the last


def name_of(file: Path) -> str:
    """A file that has one of our standard names goes by its folder's."""
    return file.resolve().parent.name if file.stem in ("model", "predictions") else file.stem


def content_digest(file: Path) -> str:
    parts = [file, file.with_suffix(".bin")] if file.suffix == ".xml" else [file]
    return hashlib.sha256(b"".join(part.read_bytes() for part in parts)).hexdigest()


def output_folder(given: Path | None, parent: Path, *words: str) -> Path:
    return given or parent / "-".join(slug(word, 60).lstrip(".") for word in words)


def check_free(folder: Path, names: Iterable[str], request: str | None = None) -> None:
    """Stops if the folder has any of these files, unless they answer the very same `request`."""
    if folder.exists() and not folder.is_dir():
        raise OpenwaterError(f"output={folder} is a file. Give a folder.")
    with suppress(OpenwaterError):
        if request and _request_of(read_result(folder)) == request:
            return
    # A run that is still training has no result yet, and must not be given one.
    for name in (RESULT, RECORD, *names):
        if (folder / name).exists():
            raise OpenwaterError(f"{folder} already has a {name}, which is kept. Choose another output=.")


def check_holds_runs(folder: Path) -> None:
    """For training, whose `output` gets a folder for each run, and so must not be a run itself."""
    if (folder / RECORD).exists():
        raise OpenwaterError(
            f"output={folder} is a run's own folder. To resume or add to it, give the folder above."
        )


def _request_of(result: dict[str, Any]) -> str | None:
    return INSPECTION if "label_format" in result else result.get("request")


@contextmanager
def staged_output(folder: Path) -> Iterator[Path]:
    """A place for files that reach `folder` only if all goes well, the result last."""
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", folder) as stage:
            yield Path(stage)
            for file in sorted(Path(stage).iterdir(), key=lambda file: file.name == RESULT):
                file.replace(folder / file.name)
    except OSError as error:
        raise OpenwaterError(f"Cannot write to {folder}: {error.strerror or error}.") from error
    finally:
        if is_new:
            with suppress(OSError):  # it goes only if it is empty
                folder.rmdir()
