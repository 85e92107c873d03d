"""A command and its settings as they may be stored and shared: without passwords, tokens and API keys."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from openwater.errors import without_credentials, without_passwords

HIDDEN = "<hidden>"
_SECRET_NAME = re.compile(
    r"passw|passphrase|pwd|secret|credential|webhook|cookie|auth(?!or$)"
    r"|(token|key|key_id|_dsn|(?<!first_)pass)$",
    re.IGNORECASE,
)
# Environment variables and shell lines hold secrets under any name.
_FREE_FORM = re.compile(r"\b(env_set|setup|teardown|srun_args|additional_parameters)\b")
# Hydra reads such a value alike without its quotes, which a shell would need quoted in turn.
_IDLE_QUOTES = re.compile(
    r"'(?!(?:null|true|false|inf|nan)')((?:[a-z]|\.*/)[\w./-]*)'", re.ASCII | re.IGNORECASE
)


def describe_command(words: Sequence[str], overrides: Sequence[str], config_dirs: Sequence[Path]) -> str:
    """The line for a shell that does what a command or a call in Python did.

    It is not read from `sys.argv`, which may be that of someone else's program.
    """
    folders = [word for folder in config_dirs for word in ("--config-dir", str(folder))]
    return shlex.join(["openwater", *words, *folders, *map(_redact_override, overrides)])


def redact_settings(node: Any, name: str = "") -> Any:
    is_object = isinstance(node, dict) and "_target_" in node
    if node and not is_object and _SECRET_NAME.search(name):
        return HIDDEN
    if isinstance(node, dict):
        return {key: redact_settings(child, str(key)) for key, child in node.items()}
    return [redact_settings(child) for child in node] if isinstance(node, list) else node


def _redact_override(override: str) -> str:
    key, _, value = override.partition("=")
    inner_keys = re.findall(r"([\w-]+)['\"]?\s*[:=]", value)
    is_named_secret = any(map(_SECRET_NAME.search, [*key.split("."), *inner_keys]))
    is_free_form = key.lstrip("+~").startswith("hydra") and _FREE_FORM.search(override)
    if value and (is_named_secret or is_free_form):
        return f"{key}={HIDDEN}"
    if plain := _IDLE_QUOTES.fullmatch(value):
        return f"{key}={plain[1]}"
    return without_passwords(without_credentials(override))
