"""Decoding and resizing, shared by training, validation and prediction. Images are (H, W, 3) RGB bytes."""

from pathlib import Path

import cv2
import numpy as np

from openwater.errors import OpenwaterError

GREY = 114


def read_image(path: Path) -> np.ndarray:
    """Decode a file, turned upright as its EXIF tag says."""
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)
    except (OSError, cv2.error) as error:
        raise OpenwaterError(f"Cannot read the image {path}: {error}") from error
    if image is None:
        raise OpenwaterError(f"Cannot read the image {path}: it is damaged or not an image.")
    return image


def fitted_size(width: int, height: int, long_side: int) -> tuple[int, int]:
    """The (width, height) of a frame once its longer side is `long_side`."""
    scale = long_side / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def fit(image: np.ndarray, long_side: int) -> np.ndarray:
    """Resize as the papers do: bilinear, without anti-aliasing."""
    height, width = image.shape[:2]
    return cv2.resize(image, fitted_size(width, height, long_side), interpolation=cv2.INTER_LINEAR)
