"""What we keep in the cache beside decoded frames, told apart from whatever else the user has there."""

import re
import shutil
from pathlib import Path

from openwater.data.generated.cached_folder import generated_folders
from openwater.files import OWN_CACHE_FOLDER, cache_root, default_cache_root


def own_items() -> list[Path]:
    """Files and folders that are wholly ours. A link is never ours, whatever it points to."""
    items = [*generated_folders(), *cache_root().glob(f"*/{OWN_CACHE_FOLDER}"), *_left_by_first_release()]
    return sorted({item for item in items if not item.is_symlink()})


def size_of(item: Path) -> int:
    return sum(file.lstat().st_size for file in (item, *item.rglob("*")) if file.is_file())


def remove(item: Path) -> None:
    if item.is_dir():
        shutil.rmtree(item)
    else:
        item.unlink()


def _left_by_first_release() -> list[Path]:
    """0.1.0 wrote straight into `thumbnails` and `compiled`. Only its thumbnails can be told from others'."""
    items = [file for file in cache_root().glob("thumbnails/*.npy") if _holds_thumbnails(file)]
    if cache_root() == default_cache_root():
        items += cache_root().glob("compiled/*")
    return items


def _holds_thumbnails(file: Path) -> bool:
    if not file.is_file() or not re.fullmatch(r"[0-9a-f]{16}", file.stem):
        return False
    with file.open("rb") as content:
        return bool(re.search(rb"'<f2'.*\(\d+, 1024\)", content.read(128)))
