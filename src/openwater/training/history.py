"""history.csv, a row for each epoch. People watch it in spreadsheets, which on Windows lock it."""

import csv
import io
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from openwater.errors import OpenwaterError
from openwater.files import write_file

log = logging.getLogger(__name__)

HISTORY = "history.csv"
SPARE_HISTORY = "history.new.csv"  # while the first is locked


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
