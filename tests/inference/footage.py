"""Real encodings, made by the ffmpeg program, of frames that each show their own number."""

import subprocess

import imageio_ffmpeg
import numpy as np

FPS, FRAMES, BITS = 25, 150, 8
H264 = "-c:v libx264 -preset veryfast -g 25 -sc_threshold 0 -pix_fmt yuv420p -threads 1"
HEVC = "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=25:pools=none -pix_fmt yuv420p"


def ffmpeg(*arguments, frames=b""):
    """Returns what it printed. A string holds several arguments, and a path one."""
    words = [word for part in arguments for word in (part.split() if isinstance(part, str) else [part])]
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-y", *words]
    return subprocess.run(command, input=frames, capture_output=True, check=True)


def numbered(number):
    """Bars that spell the number, over noise that gives each packet some size."""
    image = np.random.default_rng(number).integers(90, 160, (12, 32, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    image[:16] = np.repeat(255 * (number >> np.arange(BITS) & 1), 16)[:, None]
    return image


def number_of(image):
    return int((image[8, 8::16, 0] > 128) @ (1 << np.arange(BITS)))


def encode(path, options=H264, count=FRAMES):
    frames = b"".join(numbered(number).tobytes() for number in range(count))
    ffmpeg(f"-f rawvideo -pix_fmt rgb24 -s 128x48 -r {FPS} -i -", options, path, frames=frames)
    return path
