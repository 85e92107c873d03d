"""Running a command inside someone else's process, such as a notebook's, and leaving that as it was."""

import logging
import os
import random
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from openwater.config.composing import repeated_keys
from openwater.config.invocation import ConfigDirs, Invocation, read_invocation
from openwater.console import showing_messages
from openwater.own_modules import own_modules_in
from openwater.processes import Interrupted, interruptible

log = logging.getLogger(__name__)


@contextmanager
def invoked(
    command: str, overrides: Sequence[str], config_dir: ConfigDirs, keywords: Mapping[str, Any]
) -> Iterator[Invocation]:
    """The body of a command. It shows our messages, finds the user's modules, and stops cleanly on Ctrl-C."""
    invocation = read_invocation(command, overrides, config_dir, keywords)
    with _passing_signals_on(), showing_messages(), own_modules_in(invocation.configs.module_folders):
        for key, given in repeated_keys(invocation.overrides).items():
            # As in Hydra, so that a script's own settings can be overridden by its caller's.
            log.warning(f"{key} is given {len(given)} times, and only the last counts.")
        yield invocation


@contextmanager
def _passing_signals_on() -> Iterator[None]:
    """Workers and ranks are stopped first. Then the host's own handler gets the signal."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    try:
        with interruptible():
            yield
        return
    except Interrupted as stop:
        number = stop.number
    signal.raise_signal(number)
    raise KeyboardInterrupt


@contextmanager
def restoring_libraries() -> Iterator[None]:
    """For a command that uses torch: puts back what it, Lightning and we set for the whole process."""
    import cv2  # only now, so that a mistyped key is refused before these slow imports
    import numpy as np
    import torch

    search_path = list(sys.path)
    with restoring_environment(), ExitStack() as stack:
        stack.callback(sys.path.__setitem__, slice(None), search_path)
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        if torch.cuda.is_initialized():
            stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
            stack.callback(torch.cuda.set_device, torch.cuda.current_device())
        yield


@contextmanager
def restoring_environment() -> Iterator[None]:
    environment = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
