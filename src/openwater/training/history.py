"""A row for each epoch: in history.csv, and under the names that callbacks and loggers know.

People watch the file in spreadsheets, which on Windows lock it.
"""

import csv
import io
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from openwater.errors import OpenwaterError
from openwater.files import write_file

log = logging.getLogger(__name__)

HISTORY = "history.csv"
SPARE_HISTORY = "history.new.csv"  # while the first is locked


def training_values(row: Mapping[str, Any]) -> dict[str, float]:
    losses = {f"train/{name}": value for name, value in row.items() if name.startswith("loss_")}
    return {"train/loss": sum(losses.values()), **losses, "lr": row["lr"]}


def validation_values(metrics: Mapping[str, Any]) -> dict[str, float]:
    """From a result's metrics or a row of the history, without those that are undefined."""
    values = {name: value for name, value in metrics.items() if name.startswith(("AP", "AR", "paper_"))}
    values |= {f"paper_{name}": value for name, value in metrics.get("paper", {}).items()}
    for class_name, of_class in metrics.get("per_class", {}).items():
        values |= {f"{class_name}/{name}": value for name, value in of_class.items()}
    return {f"val/{name}": value for name, value in values.items() if isinstance(value, float)}


def history_file(folder: Path) -> Path:
    """The one with the most epochs. It may not exist."""
    present = [path for path in (folder / HISTORY, folder / SPARE_HISTORY) if path.exists()]
    return max(present, key=lambda path: path.stat().st_size, default=folder / HISTORY)


def write_history(folder: Path, rows: Sequence[Mapping[str, float | None]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    history, spare = folder / HISTORY, folder / SPARE_HISTORY
    if write_unless_locked(lambda: write_file(history, text.getvalue())):
        with suppress(PermissionError):
            spare.unlink(missing_ok=True)
        return
    if not spare.exists():
        log.warning(f"{history} is open in another program. Until it is closed, see {spare.name}.")
    write_unless_locked(lambda: write_file(spare, text.getvalue()))


def write_unless_locked(write: Callable[[], object]) -> bool:
    """False if the new file was written, but the old one may not be replaced. A full disk still raises."""
    try:
        write()
    except OpenwaterError as error:
        if isinstance(error.__cause__, PermissionError) and error.__cause__.filename2:
            return False
        raise
    return True
