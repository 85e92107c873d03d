"""List or clear the decoded frames and generated data sets that runs share. OPENWATER_CACHE moves the folder.

openwater cache
openwater cache clear=true
"""

import logging
import shutil
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from omegaconf import DictConfig

log = logging.getLogger(__name__)


def run(config: "DictConfig") -> None:
    from openwater.data import cache
    from openwater.files import cache_root

    entries, clears = cache.entries(), config["clear"] is True
    for entry in entries:
        used = datetime.fromtimestamp(entry.last_used)
        log.info(f"{entry.size / 1e9:7.2f} GB  last used {used:%Y-%m-%d %H:%M}  {entry.description()}")
    total = sum(entry.size for entry in entries)
    folders = [
        folder for pattern in ("datasets/[!.]*", "thumbnails") for folder in cache_root().glob(pattern)
    ]
    for folder in folders:
        size = sum(file.stat().st_size for file in folder.rglob("*"))
        log.info(f"{size / 1e9:7.2f} GB  {folder.relative_to(cache_root())}")
        total += size
    if clears:
        cache.clear()
        for folder in folders:
            shutil.rmtree(folder)
    log.info(f"{total / 1e9:7.2f} GB {'cleared from' if clears else 'in'} {cache_root()}")
