"""The `openwater` command."""

import argparse
import importlib
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from openwater.errors import OpenwaterError, suggest, without_credentials, without_passwords
from openwater.own_modules import own_modules_in
from openwater.processes import Interrupted, interruptible

log = logging.getLogger(__name__)

COMMANDS = {
    "train": "train a model, or a whole sweep",
    "evaluate": "score weights, an exported model or another tool's predictions",
    "profile": "count a model's parameters and FLOPs, and time it",
    "report": "turn runs into a page, tables and figures",
    "inspect": "check a data set before training on it",
    "convert": "write a clean COCO or YOLO copy of a data set",
    "predict": "detect objects in images, a video, a camera or a stream",
    "export": "write a verified ONNX or OpenVINO model",
    "cache": "list or clear the decoded frames",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with interruptible():
            if command in ("-h", "--help"):
                print(_overview())
            else:
                _run(command, rest)
    except OpenwaterError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except Interrupted as stop:
        print("Stopped." + " Run the same command again to resume." * (command == "train"), file=sys.stderr)
        return stop.exit_status
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(without_passwords(message))


def _overview() -> str:
    lines = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    return f"usage: openwater COMMAND [key=value …]\n\n{lines}\n\n`openwater COMMAND --help` gives examples."


def _run(command: str, arguments: Sequence[str]) -> None:
    if command not in COMMANDS:
        raise OpenwaterError(f"There is no command {command}. {suggest(command, COMMANDS)}")
    module = importlib.import_module(f"openwater.cli.commands.{command}")
    parser = _Parser(
        f"openwater {command}",
        description=module.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="settings, in Hydra's syntax")
    parser.add_argument(
        "-cd",
        "--config-dir",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="a folder of your own configs; ./conf is always read",
    )
    parser.add_argument("--cfg", action="store_true", help="print every setting, and stop")
    if command == "train":
        parser.add_argument(
            "-m", "--multirun", action="store_true", help="one job for each of several values"
        )
    options = parser.parse_intermixed_args(arguments)

    from omegaconf import OmegaConf  # only now, so that --help is instant

    from openwater.config.composing import repeated_keys
    from openwater.config.invocation import read_invocation
    from openwater.console import show_messages

    show_messages()
    invocation = read_invocation(command, options.overrides, options.config_dir)
    if options.cfg:
        print(without_credentials(OmegaConf.to_yaml(invocation.config())))
        return
    for key, overrides in repeated_keys(invocation.overrides).items():
        # As in Hydra, so that a script's own settings can be overridden by its caller's.
        log.warning(f"{key} is given {len(overrides)} times, and only the last counts.")
    with own_modules_in(invocation.configs.module_folders):  # `train` composes a config for each job
        module.run(invocation if command == "train" else invocation.config())
