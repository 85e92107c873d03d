"""The `list` command."""

import re
from itertools import dropwhile, takewhile
from pathlib import Path

from yaml import YAMLError

from openwater.config.invocation import ConfigDirs, read_invocation
from openwater.errors import OpenwaterError, suggest
from openwater.files import parse_yaml


def list_choices(group: str | None = None, *, config_dir: ConfigDirs = ()) -> dict[str, dict[str, str]]:
    """Group → choice → one line on it, for one config group or for all, the user's own choices included.

    The line is a sweep's title, and otherwise the first sentence of the file's first comment.

        openwater.list_choices("neck")["neck"]["pan"]
    """
    configs = read_invocation("list", [], config_dir).configs
    files = {name: options for name in sorted(configs.groups()) if (options := configs.options(name))}
    if group is not None:
        if group not in files:
            raise OpenwaterError(f"There is no config group {group}. {suggest(group, files)}")
        files = {group: files[group]}
    return {
        name: {choice: _describe(name, file) for choice, file in sorted(options.items())}
        for name, options in files.items()
    }


def _describe(group: str, file: Path) -> str:
    try:
        content = file.read_bytes()
        sweep = parse_yaml(content) if group == "sweep" else None
    except (OSError, YAMLError) as error:
        raise OpenwaterError(f"Cannot read {file}: {' '.join(str(error).split())}") from error
    if isinstance(sweep, dict) and sweep.get("title"):
        return " ".join(str(sweep["title"]).split())
    return _first_comment(content.decode("utf-8-sig", errors="replace"))


def _first_comment(text: str) -> str:
    """Its first sentence, which may run over several lines."""
    lines = [line.strip() for line in text.splitlines() if not re.match(r"\s*#\s*@package", line)]
    block = takewhile(
        lambda line: line.startswith("#"), dropwhile(lambda line: not line.startswith("#"), lines)
    )
    comment = " ".join(" ".join(line.lstrip("#") for line in block).split())
    return re.split(r"(?<=[.!?]) (?=[A-Z`])", comment, maxsplit=1)[0]
