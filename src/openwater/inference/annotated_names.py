"""The names under which predict writes its annotated copies, and under which they are found again."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from openwater.data.images import IMAGE_SUFFIXES

ANNOTATED = "annotated"
LIVE_VIDEO = "stream.mp4"


def picture_name(name: str, page: int | None) -> str:
    if page is not None:
        return f"{name}.page{page}.png"
    return name if PurePosixPath(name).suffix.lower() in IMAGE_SUFFIXES else f"{name}.png"


def video_names(videos: Iterable[str], all_files: Iterable[str]) -> dict[str, str]:
    """a.mp4 keeps its name, and a.mov becomes a.mov.mp4 or, if that is taken, a.mov.mp4.mp4."""
    taken, names = {name.casefold() for name in all_files}, {}
    for video in videos:
        name = video
        if not name.lower().endswith(".mp4"):
            while (name := f"{name}.mp4").casefold() in taken:
                pass
            taken.add(name.casefold())
        names[video] = name
    return names
