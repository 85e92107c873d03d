"""Composing configs with Hydra, from our config folder and the user's, with short messages for mistakes."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from hydra import compose
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from openwater.config.hydra_settings import check_hydra_settings, initialized_hydra
from openwater.config.interpolation import escape_interpolations, hydra_resolvers
from openwater.errors import OpenwaterError, holds_password, suggest, without_credentials
from openwater.files import parse_yaml

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).resolve().parents[1]
# In a wheel the folder is inside the package, and in a checkout at the top.
CONFIG_FOLDER = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
USE_CONFIG_DIR = "Name your config folders with --config-dir, or config_dir= in Python."


def quoted(text: str) -> str:
    """A value that Hydra and OmegaConf will read as exactly this text."""
    return in_quotes(escape_interpolations(text))


def in_quotes(text: str) -> str:
    """A value that Hydra will hand to OmegaConf as it is."""
    return QuotedString(text, Quote.single).with_quotes()


def parse(override: str) -> Override:
    try:
        return OverridesParser.create().parse_override(override)
    except HydraException as error:
        _, is_of_a_function, cause = str(error).partition("while evaluating")
        advice = f"In{cause.splitlines()[0]}" if is_of_a_function else "Settings are written key=value."
        raise OpenwaterError(
            f"Cannot read the argument {without_credentials(override)}. {without_credentials(advice)}"
        ) from error


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def repeated_keys(overrides: Sequence[str]) -> dict[str, list[str]]:
    """Each key that is given different values, with its overrides in order."""
    by_key: dict[str, list[str]] = {}
    for override in overrides:
        if not override.startswith("~"):  # removing a key and adding it anew is how a mapping is replaced
            by_key.setdefault(key_of(override), []).append(override)
    return {key: given for key, given in by_key.items() if len({item.lstrip("+") for item in given}) > 1}


def resolve_config(config: DictConfig, now: datetime | None = None) -> Any:
    """As dicts and lists, with interpolations resolved, and without Hydra's own settings."""
    with resolving(config, now or datetime.now()):
        settings = {key: _resolve(config[key]) for key in config if key != "hydra"}
    _refuse_passwords(settings)
    return settings


@contextmanager
def resolving(config: DictConfig, now: datetime) -> Iterator[None]:
    try:
        with hydra_resolvers(config, now):
            yield
    except OmegaConfBaseException as error:
        raise OpenwaterError(f"{error.full_key} has no value: {str(error).splitlines()[0]}") from error


def _resolve(node: Any) -> Any:
    return (
        OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
        if OmegaConf.is_config(node)
        else node
    )


def _refuse_passwords(node: Any, key: str = "") -> None:
    """Settings go into run folders, weights, names and W&B. Only a stream's address is kept out of them."""
    if isinstance(node, dict):
        for name, child in node.items():
            _refuse_passwords(child, f"{key}.{name}" if key else str(name))
    elif isinstance(node, list):
        for child in node:
            _refuse_passwords(child, key)
    elif isinstance(node, str) and key != "source" and holds_password(node):
        raise OpenwaterError(
            f"{key} holds a URL with a password or token, and settings are stored with the results. "
            "Download the file and give its path, or have your own code read the password from a variable."
        )


@dataclass(frozen=True)
class Configs:
    user_folders: tuple[Path, ...] = ()
    now: datetime = field(default_factory=datetime.now, compare=False)  # every ${now:…} of one command

    @property
    def module_folders(self) -> list[Path]:
        """Where the user's own modules may be: here, beside or in a config folder, or atop a checkout."""
        beside = [folder.parent for folder in self.user_folders]
        checkout = [] if CONFIG_FOLDER.parent == _PACKAGE else [CONFIG_FOLDER.parent]
        return list(dict.fromkeys([Path.cwd(), *beside, *self.user_folders, *checkout]))

    def options(self, group: str) -> dict[str, Path]:
        """The files of a config group, by name."""
        folders = [folder / group for folder in (CONFIG_FOLDER, *self.user_folders)]
        found: dict[str, Path] = {}
        for folder in folders:
            for file in sorted(folder.rglob("*.yaml")):
                first = found.setdefault(file.relative_to(folder).with_suffix("").as_posix(), file)
                if first != file and first.read_bytes() != file.read_bytes():
                    raise OpenwaterError(f"{file} would be hidden by {first}. Give it another name.")
        return found

    def find(self, group: str, name: str) -> Path:
        options = self.options(group)
        if name not in options:
            raise OpenwaterError(f"There is no {group} called {name}. {suggest(name, options)}")
        return options[name]

    def compose(self, command: str, overrides: Sequence[str]) -> tuple[DictConfig, dict[str, str]]:
        """The config, and which file each group took, unless it took a list of them."""
        parsed = [parse(override) for override in overrides]
        for override in parsed:
            if override.is_sweep_override():
                fix = "Add -m to run one job for each." if command == "train" else "Give one."
                raise OpenwaterError(f"{override.input_line} has several values. {fix}")
            if override.key_or_group in self.groups() and not override.is_delete():
                self._check_choice(override.key_or_group, override.value())
            if override.key_or_group == "hydra.searchpath":
                raise OpenwaterError(f"hydra.searchpath cannot be set. {USE_CONFIG_DIR}")
        with initialized_hydra(CONFIG_FOLDER):
            try:
                config = self.compose_with_hydra(command, overrides)
            except (HydraException, OmegaConfBaseException, YAMLError, ValueError) as error:
                raise OpenwaterError(self._explain(error, command, parsed)) from error
            except KeyError as error:
                raise OpenwaterError(f"hydra.job.env_copy names {error}, which is not set.") from error
        choices = {
            group: name for group, name in config.hydra.runtime.choices.items() if name and "/" not in group
        }
        self._check_defaults_lists(choices)
        if (for_training := check_hydra_settings(config.hydra)) and command != "train":
            log.warning(f"Only train uses {' and '.join(for_training)}. This command runs here, once.")
        return config, choices

    def _check_choice(self, group: str, choice: Any) -> None:
        if isinstance(choice, dict):  # which sets the group's fields
            return
        for name in choice if isinstance(choice, list) else [choice]:
            self.find(group, "null" if name is None else str(name))

    def compose_with_hydra(self, command: str, overrides: Sequence[str]) -> DictConfig:
        """Unchecked, and only inside `initialized_hydra`."""
        folders = ",".join(quoted(f"file://{folder}") for folder in self.user_folders)
        return compose(command, [f"hydra.searchpath=[{folders}]", *overrides], return_hydra_config=True)

    def _check_defaults_lists(self, choices: dict[str, str]) -> None:
        """Of two `override /neck:` lines, Hydra would take the last without a word."""
        for folder in self.user_folders:
            for group, name in choices.items():
                if (file := folder / group / f"{name}.yaml").is_file():
                    _check_defaults_list(file)

    def groups(self) -> set[str]:
        folders = (CONFIG_FOLDER, *self.user_folders)
        return {child.name for folder in folders for child in folder.iterdir() if child.is_dir()} - {"hydra"}

    def _explain(self, error: Exception, command: str, overrides: Sequence[Override]) -> str:
        if isinstance(error, MissingConfigException) and error.missing_cfg_file:
            group, _, name = error.missing_cfg_file.rpartition("/")
            if (
                group == "hydra/launcher"
                and name.startswith("submitit")
                and "submitit_slurm" not in (error.options or ())
            ):
                return f"There is no {group} called {name}. Run: pip install 'openwater[slurm]'"
            return f"There is no {group} called {name}. {suggest(name, error.options or self.options(group))}"
        if "hydra.searchpath" in str(error):
            return f"hydra.searchpath cannot be set. {USE_CONFIG_DIR}"
        for override in overrides:
            key = override.key_or_group
            if f"Could not override '{key}'" in str(error):
                chosen = [
                    str(other.input_line)
                    for other in overrides
                    if other.key_or_group != key
                    and (other.key_or_group in self.groups() or other.key_or_group.startswith("hydra/"))
                ]
                keys = set(_dotted_keys(OmegaConf.to_container(self.compose_with_hydra(command, chosen))))
                known = {name for name in keys if key.startswith("hydra") or not name.startswith("hydra")}
                if command == "train":
                    known |= self.groups()
                message = f"There is no key {key}. {suggest(key, known)}"
                if key.rpartition(".")[0] in known:
                    message += f" To add a new one, write +{key}=…"
                return message
        return " ".join(str(error).split())


def _check_defaults_list(file: Path) -> None:
    content = parse_yaml(file.read_bytes())
    entries = content.get("defaults", []) if isinstance(content, dict) else []
    chosen = [f"{key}={name}" for entry in entries if isinstance(entry, dict) for key, name in entry.items()]
    for key in repeated_keys(chosen):
        raise OpenwaterError(f"{file}: `{key}` is given twice in defaults. Keep one.")
    for entry in entries:
        if isinstance(entry, str) and (inherited := file.parent / f"{entry}.yaml").is_file():
            _check_defaults_list(inherited)


def _dotted_keys(node: Any, prefix: str = "") -> Iterator[str]:
    for key, value in node.items() if isinstance(node, dict) else ():
        if not str(key).startswith("_"):
            yield f"{prefix}{key}"
            yield from _dotted_keys(value, f"{prefix}{key}.")
