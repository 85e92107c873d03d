"""List or clear the decoded frames, generated data and compiled code that runs share, in OPENWATER_CACHE.

openwater cache
openwater cache clear=true

Only what openwater wrote is listed or removed.
"""

import logging
from datetime import datetime
from typing import Any

log = logging.getLogger(__name__)


def run(settings: dict[str, Any]) -> None:
    from openwater.data import cache, cache_contents
    from openwater.errors import OpenwaterError
    from openwater.files import cache_root

    entries, clears = cache.entries(), settings["clear"] is True
    for entry in entries:
        used = datetime.fromtimestamp(entry.last_used)
        log.info(f"{entry.size / 1e9:7.2f} GB  last used {used:%Y-%m-%d %H:%M}  {entry.description()}")
    total = sum(entry.size for entry in entries)
    try:
        items = cache_contents.own_items()
        for item in items:
            size = cache_contents.size_of(item)
            log.info(f"{size / 1e9:7.2f} GB  {item.relative_to(cache_root())}")
            total += size
        if clears:
            cache.clear()
            for item in items:
                cache_contents.remove(item)
    except OSError as error:
        raise OpenwaterError(f"Cannot {'clear' if clears else 'list'} the cache: {error}") from error
    log.info(f"{total / 1e9:7.2f} GB {'cleared from' if clears else 'in'} {cache_root()}")
