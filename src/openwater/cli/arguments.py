"""Reading a command line. Flags may stand anywhere, and paths need no quoting beyond the shell's."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig

from openwater.errors import OpenwaterError
from openwater.experiments.configs import CONFIG_FOLDER, Configs, quoted

PATH_KEYS = {
    *("output", "weights", "predictions", "source", "runs"),
    *(f"data.{key}" for key in ("root", "labels", "images", "names", "tinyperson", "dior", "nwpu")),
    *(f"data.background.{split}" for split in ("train", "val", "test")),
}
TEXT_KEYS = {"name", "data.group_by"}


@dataclass(frozen=True)
class Invocation:
    command: str
    overrides: list[str]
    configs: Configs
    multirun: bool

    def config(self) -> DictConfig:
        return self.configs.compose(self.command, self.overrides)[0]


def read_invocation(
    command: str, words: Sequence[str], config_dirs: Sequence[Path], multirun: bool
) -> Invocation:
    """A `conf` folder in the current one counts as a config folder."""
    for folder in config_dirs:
        if not folder.is_dir():
            raise OpenwaterError(f"There is no config folder {folder}.")
    folders = dict.fromkeys(folder.resolve() for folder in (*config_dirs, Path("conf")) if folder.is_dir())
    folders.pop(CONFIG_FOLDER, None)
    return Invocation(command, [_protected(word) for word in words], Configs(tuple(folders)), multirun)


def _protected(word: str) -> str:
    """Hydra's grammar would split a path at a comma, and refuse its brackets and accents."""
    key, _, value = word.partition("=")
    name = key.lstrip("+")
    is_quoted = re.fullmatch(r"(['\"]).*\1", value)
    is_list = name == "data.labels" and re.fullmatch(r"\[.*\]", value)
    if value in ("", "null") or is_quoted or is_list:
        return word
    if name in PATH_KEYS or re.match(r"(~|\.\.?|[A-Za-z]:)?[/\\]", value):
        return f"{key}={quoted(os.path.expanduser(value))}"  # noqa: PTH111 - Path would mangle a URL
    is_accented_word = not value.isascii() and not value.startswith(("[", "{"))
    return f"{key}={quoted(value)}" if name in TEXT_KEYS or is_accented_word else word
