"""Checking images against their labels."""

from concurrent.futures import ThreadPoolExecutor

from openwater.data.images import read_header, read_preview
from openwater.data.index import Frame, Split
from openwater.errors import OpenwaterError

SHOWN = 5


def check_images(split: Split) -> None:
    """From headers alone, stop if an image is missing, too large or not the size that its labels say."""
    refuse([problem for frame in split.frames if (problem := _header_problem(frame))])


def refuse(problems: list[str]) -> None:
    if len(problems) == 1:
        raise OpenwaterError(problems[0])
    if problems:
        more = [f"… and {len(problems) - SHOWN:,} more."] if len(problems) > SHOWN else []
        heading = f"{len(problems):,} images cannot be used:"
        raise OpenwaterError("\n    ".join([heading, *problems[:SHOWN], *more]))


def image_problems(split: Split) -> dict[Frame, str]:
    """What `check_images` finds, and also the damage that training would meet when it decodes the frames."""
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda frame: _header_problem(frame) or _decoding_problem(frame), split.frames)
        return {frame: problem for frame, problem in zip(split.frames, found, strict=True) if problem}


def _decoding_problem(frame: Frame) -> str | None:
    try:
        read_preview(frame.path)
    except OpenwaterError as error:
        return str(error)
    return None


def _header_problem(frame: Frame) -> str | None:
    if not frame.path.is_file():
        return f"{frame.path} is missing, though {frame.label_file} labels it."
    try:
        width, height, orientation = read_header(frame.path)
    except OpenwaterError as error:
        return str(error)
    if (width, height) == (frame.width, frame.height):
        return None
    mismatch = f"{frame.path} is {width}×{height}, but {frame.label_file} says {frame.width}×{frame.height}."
    if orientation > 4 and (height, width) == (frame.width, frame.height):
        return (
            f"{mismatch} Its EXIF tag turns it. Set data.drawn_on=upright if the boxes were drawn on the "
            "turned image, or data.drawn_on=stored if the labelling tool disregarded the tag."
        )
    return (
        f"{mismatch} Use the images that were labelled or, if only the stated size is wrong, "
        "set data.drawn_on=upright."
    )
