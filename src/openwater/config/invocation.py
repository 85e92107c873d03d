"""What a command was given, on the command line or in Python, as Hydra overrides. Paths need no quoting."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openwater.config.composing import CONFIG_FOLDER, Configs, in_quotes, key_of, resolve_config
from openwater.config.interpolation import escape_all_but_interpolations
from openwater.config.mappings import MAPPING_KEYS, mapping_literal, read_mappings
from openwater.errors import OpenwaterError

PATH_KEYS = {
    *("output", "weights", "predictions", "source", "telemetry", "sightings", "decisions", "runs"),
    *(f"data.{key}" for key in ("root", "labels", "images", "names", "tinyperson", "dior", "nwpu")),
    *(f"data.background.{split}" for split in ("train", "val", "test")),
}
TEXT_KEYS = {"name", "data.group_by"}

ConfigDirs = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Quote = Callable[[str], str]


@dataclass(frozen=True)
class Invocation:
    command: str
    overrides: list[str]
    configs: Configs

    @property
    def given_keys(self) -> set[str]:
        return set(map(key_of, self.overrides))

    @property
    def names_a_sweep(self) -> bool:
        return any(key_of(one) == "sweep" and not one.endswith("=null") for one in self.overrides)

    def config(self) -> dict[str, Any]:
        """With interpolations resolved."""
        return dict(resolve_config(self.configs.compose(self.command, self.overrides)[0], self.configs.now))


def read_invocation(
    command: str, words: Sequence[str], config_dir: ConfigDirs = (), keywords: Mapping[str, Any] | None = None
) -> Invocation:
    """A `conf` folder in the current one counts as a config folder."""
    given = [config_dir] if isinstance(config_dir, str | os.PathLike) else config_dir
    config_dirs = [Path(folder).expanduser() for folder in given]
    for folder in config_dirs:
        if not folder.is_dir():
            raise OpenwaterError(f"There is no config folder {folder}.")
    folders = dict.fromkeys(folder.resolve() for folder in (*config_dirs, Path("conf")) if folder.is_dir())
    folders.pop(CONFIG_FOLDER, None)
    configs = Configs(tuple(folders))
    for word in words:
        if not isinstance(word, str):
            raise OpenwaterError(f"A positional argument is text such as 'epochs=20', not {word!r}.")

    def quote(text: str) -> str:
        return in_quotes(
            escape_all_but_interpolations(text, lambda key: key in configs.compose(command, [])[0])
        )

    overrides = [_protected(word, quote) for word in read_mappings(words)]
    for key, value in (keywords or {}).items():
        is_choice = isinstance(value, str) and (key in configs.groups() or key.startswith("hydra/"))
        overrides += [_protected(f"{key}={value}", quote)] if is_choice else _as_overrides(key, value, quote)
    return Invocation(command, overrides, configs)


def _as_overrides(key: str, value: Any, quote: Quote) -> Iterator[str]:
    """A dict sets the fields that it names, and leaves the others."""
    if isinstance(value, Mapping) and key in MAPPING_KEYS:
        yield f"{key}={mapping_literal(key, value)}"
    elif isinstance(value, Mapping):
        for name, child in value.items():
            yield from _as_overrides(f"{key}.{name}", child, quote)
    elif key in PATH_KEYS and isinstance(value, str | os.PathLike):
        yield f"{key}={quote(os.path.expanduser(value))}"  # noqa: PTH111 - Path would mangle a URL
    else:
        yield f"{key}={_literal(key, value, quote)}"


def _literal(key: str, value: Any, quote: Quote) -> str:
    if isinstance(value, str | os.PathLike):
        return quote(os.fspath(value))
    if isinstance(value, Mapping):
        entries = (f"{_escaped(str(name))}:{_literal(key, child, quote)}" for name, child in value.items())
        return f"{{{','.join(entries)}}}"
    if isinstance(value, list | tuple | range):
        return f"[{','.join(_literal(key, item, quote) for item in value)}]"
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return _literal(key, value.tolist(), quote)
    if value is None or isinstance(value, bool | int | float):
        return json.dumps(value)
    raise OpenwaterError(f"{key} cannot be of the type {type(value).__name__}.")


def _escaped(name: str) -> str:
    return re.sub(r"([\\()\[\]{}:=, \t])", r"\\\1", name)


def _protected(word: str, quote: Quote) -> str:
    """Hydra's grammar would split a path at a comma, and refuse its brackets and accents."""
    key, _, value = word.partition("=")
    name = key.lstrip("+")
    is_quoted = re.fullmatch(r"(['\"]).*\1", value)
    is_list = name == "data.labels" and re.fullmatch(r"\[.*\]", value)
    is_choice = re.fullmatch(r"choice\(.*\)", value) and not os.path.lexists(value)
    if value in ("", "null") or is_quoted or is_list or is_choice:
        return word
    if name in PATH_KEYS or re.match(r"(~|\.\.?|[A-Za-z]:)?[/\\]", value):
        return f"{key}={quote(os.path.expanduser(value))}"  # noqa: PTH111 - Path would mangle a URL
    is_accented_word = not value.isascii() and not value.startswith(("[", "{")) and name not in MAPPING_KEYS
    return f"{key}={quote(value)}" if name in TEXT_KEYS or is_accented_word else word
