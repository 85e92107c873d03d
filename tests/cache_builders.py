"""Other processes that build a cache. They must be able to import what they run."""

import multiprocessing
import time

from openwater.data import cache, samples
from openwater.data.samples import DecodedSamples


def build_slowly(frames, log):
    """In a process of its own, noting each frame that it decodes."""
    read = samples.read_image

    def noted(path):
        with log.open("a") as file:
            file.write(f"{path}\n")
        time.sleep(0.3)
        return read(path)

    samples.read_image = noted
    cache.cache_frames(DecodedSamples(frames, 100), 1)


def builders(count, frames, log):
    context = multiprocessing.get_context("spawn")
    processes = [context.Process(target=build_slowly, args=(frames, log)) for _ in range(count)]
    for process in processes:
        process.start()
    while not log.exists():
        assert any(process.is_alive() for process in processes)
        time.sleep(0.01)
    return processes
