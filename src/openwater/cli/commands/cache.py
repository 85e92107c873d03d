"""List or clear the decoded frames that runs share. OPENWATER_CACHE moves the folder.

openwater cache
openwater cache clear=true
"""

import logging
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from omegaconf import DictConfig

log = logging.getLogger(__name__)


def run(config: "DictConfig") -> None:
    from openwater.data import cache
    from openwater.files import cache_root

    entries = cache.entries()
    for entry in entries:
        used = datetime.fromtimestamp(entry.last_used)
        log.info(f"{entry.size / 1e9:7.2f} GB  last used {used:%Y-%m-%d %H:%M}  {entry.description()}")
    if config.clear:
        cache.clear()
    total = sum(entry.size for entry in entries) / 1e9
    log.info(f"{total:7.2f} GB {'cleared from' if config.clear else 'in'} {cache_root()}")
