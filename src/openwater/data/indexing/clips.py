"""Which frames belong together. Neighbours in a video, on both sides of a split, inflate every score."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from openwater.data.formats.split_names import SPLIT_WORDS
from openwater.data.formats.tree import Tree, words_in
from openwater.data.index import Frame
from openwater.data.indexing.similarity import near_duplicates
from openwater.errors import OpenwaterError

METHODS = ("auto", "metadata", "folder", "name", "similarity", "image")
# Cameras and tools number every file after one of these, whatever the flight.
COUNTER_WORDS = {"img", "image", "dji", "dsc", "dscn", "frame", "photo", "pic", "p", "gopr", *SPLIT_WORDS}
ROBOFLOW_SUFFIX = re.compile(r"(_(jpe?g|png|bmp|tiff?|webp))?\.rf\.\w+$", re.IGNORECASE)
LABEL_STUDIO_PREFIX = re.compile(r"^(?=\d*[a-f])[0-9a-f]{8}-")


def check_method(group_by: str) -> None:
    try:
        if group_by in METHODS or re.compile(group_by).groups:
            return
    except (re.error, TypeError):
        pass
    raise OpenwaterError(
        f"data.group_by={group_by} must be one of {', '.join(METHODS)}, or a regular expression whose "
        "first (group) picks the clip out of an image's path."
    )


def with_named_clips(frames: Sequence[Frame], group_by: str, tree: Tree) -> list[Frame]:
    """Frames with the clips that metadata, folders or file names give, which need no pixels."""
    finders: dict[str, Callable[[Frame], str | None]] = {
        "metadata": lambda frame: frame.clip,
        "folder": lambda frame: "/".join(tree.place(frame.path).folders) or None,
        "name": _clip_in_name,
    }
    clips: list[str | None] = [None] * len(frames)
    if group_by == "auto":
        clips = [frame.clip for frame in frames]
        splits = [tree.place(frame.path).split for frame in frames]
        for find in (finders["folder"], finders["name"]):
            found = {i: find(frame) for i, frame in enumerate(frames) if clips[i] is None}
            # A name that a whole split has tells nothing, and nor does one that a single frame has.
            if len({(splits[i], clip) for i, clip in found.items()}) > len({splits[i] for i in found}):
                sizes = Counter(found.values())
                clips = [found[i] if i in found and sizes[found[i]] > 1 else c for i, c in enumerate(clips)]
    elif group_by in finders:
        clips = [finders[group_by](frame) for frame in frames]
    elif group_by not in METHODS:
        paths = ("/".join(frame.path.parts[len(tree.root.parts) :]) for frame in frames)
        clips = [match[1] if (match := re.search(group_by, path)) else None for path in paths]
        if not any(clips):
            raise OpenwaterError(
                f"data.group_by={group_by} matches no image's path, such as {frames[0].path}."
            )
    pairs = zip(frames, clips, strict=True)
    return [frame if frame.clip == clip else replace(frame, clip=clip) for frame, clip in pairs]


def _source_name(frame: Frame) -> str:
    """The file's name before a labelling tool added its own marks."""
    return LABEL_STUDIO_PREFIX.sub("", ROBOFLOW_SUFFIX.sub("", frame.path.stem))


def _clip_in_name(frame: Frame) -> str | None:
    """What stands before the frame's number: `flight3` in `flight3_000120.jpg`."""
    match = re.fullmatch(r"(.*\D)\d+\D*", _source_name(frame))
    prefix = match[1].rstrip("_-. (") if match else ""
    is_counter = COUNTER_WORDS.issuperset(words_in(prefix)) and not re.search(r"\d", prefix)
    return None if is_counter else prefix


def with_similar_clips(frames: Sequence[Frame], group_by: str) -> list[Frame]:
    """Of the frames that have no clip yet, near-duplicates and Roboflow's copies of one image get one."""
    loose = [i for i, frame in enumerate(frames) if frame.clip is None and frame.path.is_file()]
    if group_by not in ("auto", "similarity") or len(loose) < 2:
        return list(frames)
    pairs = list(near_duplicates([frames[i].path for i in loose]))
    originals: dict[str, int] = {}
    for position, index in enumerate(loose):
        if ROBOFLOW_SUFFIX.search(frames[index].path.stem):
            pairs.append((position, originals.setdefault(_source_name(frames[index]), position)))
    leaders = connected_components(len(loose), pairs)
    sizes = Counter(leaders)
    numbers = {leader: n for n, leader in enumerate((key for key, size in sizes.items() if size > 1), 1)}
    result = list(frames)
    for index, leader in zip(loose, leaders, strict=True):
        if leader in numbers:
            clip = f"scene {numbers[leader]}, like {frames[loose[leader]].path.name}"
            result[index] = replace(frames[index], clip=clip)
    return result


def connected_components(count: int, pairs: Iterable[tuple[int, int]]) -> list[int]:
    """For each of `count` items, the first of all those that the pairs connect it with."""
    leaders = list(range(count))

    def leader(item: int) -> int:
        while leaders[item] != item:
            leaders[item] = leaders[leaders[item]]
            item = leaders[item]
        return item

    for a, b in pairs:
        first, second = sorted((leader(a), leader(b)))
        leaders[second] = first
    return [leader(item) for item in range(count)]
