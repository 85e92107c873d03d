"""Checking images against their labels, from headers alone."""

from PIL import Image

from openwater.data.index import Split
from openwater.errors import OpenwaterError


def check_images(split: Split) -> None:
    """Stop if an image is missing or is not the size that its labels say."""
    for frame in split.frames:
        if not frame.path.is_file():
            raise OpenwaterError(f"The image {frame.path} is missing.")
        with Image.open(frame.path) as image:
            size = image.size[::-1] if image.getexif().get(274, 1) > 4 else image.size
        if size != (frame.width, frame.height):
            raise OpenwaterError(f"{frame.path} is {size}, but its labels say {frame.width}×{frame.height}.")
