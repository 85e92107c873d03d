"""OmegaConf's `${…}`: telling it from text that only looks like it, and resolving it as a Hydra job would."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from hydra.core.utils import setup_globals
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import InterpolationResolutionError

log = logging.getLogger(__name__)

# With the backslashes before it, which OmegaConf would take for an escape. A lone ${ has no body.
_INTERPOLATION = re.compile(r"(?P<backslashes>\\*)\$\{(?:(?P<body>(?:[^{}]|\{[^{}]*\})*)\})?")


def escape_interpolations(text: str) -> str:
    """What OmegaConf will read as exactly this text."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def escape_all_but_interpolations(text: str, is_key: Callable[[str], bool]) -> str:
    """`${now:%H}` and `${seed}` will be resolved, unless a file or a folder really has that name."""

    def escape(match: re.Match[str]) -> str:
        body = match["body"]
        name_so_far = text[: match.end()] + re.split(r"[/\\]", text[match.end() :])[0]
        if body is None or os.path.lexists(name_so_far):
            return escape_interpolations(match[0])
        if ":" in body or is_key(re.split(r"[.\[]", body.strip())[0]):
            return match["backslashes"] + match[0]
        log.warning(f"${{{body}}} names no key, so it stays as it was typed.")
        return escape_interpolations(match[0])

    return _INTERPOLATION.sub(escape, text)


@contextmanager
def hydra_resolvers(config: DictConfig, now: datetime) -> Iterator[None]:
    """`${hydra:…}` reads this config's own `hydra`, and every `${now:…}` is the one moment."""

    def read_hydra(key: str) -> Any:
        if key.startswith(("run.", "sweep.", "runtime.output_dir")):
            raise InterpolationResolutionError(f"hydra.{key} is not used. Runs go to ${{output}}.")
        if (value := OmegaConf.select(config.hydra, key)) is None:  # Hydra's would put "None" in a path
            raise InterpolationResolutionError(f"hydra.{key} is not known before a job starts.")
        return value

    OmegaConf.register_new_resolver("hydra", read_hydra, replace=True)
    OmegaConf.register_new_resolver("now", lambda pattern: now.strftime(str(pattern)), replace=True)
    try:
        yield
    finally:
        setup_globals()  # Hydra's own two
