"""The `cache` command."""

from typing import Any

from openwater.api.hosting import invoked
from openwater.api.results import CacheContents, CacheItem
from openwater.config.commands import CacheSettings, read_settings
from openwater.config.invocation import ConfigDirs
from openwater.errors import OpenwaterError
from openwater.files import cache_root


def cache(*overrides: str, config_dir: ConfigDirs = (), **keys: Any) -> CacheContents:
    """Lists the decoded frames, generated data and compiled code that runs share.

    `clear=True` removes them. Only what openwater wrote is listed or removed.
    """
    with invoked("cache", overrides, config_dir, keys) as invocation:
        clear = read_settings(CacheSettings, invocation).clear

        from openwater.data import cache as frame_cache
        from openwater.data import cache_contents

        try:
            items = [CacheItem(one.description(), one.size, one.last_used) for one in frame_cache.entries()]
            others = cache_contents.own_items()
            for path in others:
                items.append(
                    CacheItem(str(path.relative_to(cache_root())), cache_contents.size_of(path), None)
                )
            if clear:
                frame_cache.clear()
                for path in others:
                    cache_contents.remove(path)
        except OSError as error:
            raise OpenwaterError(f"Cannot {'clear' if clear else 'list'} the cache: {error}") from error
    return CacheContents(cache_root(), items, clear)
