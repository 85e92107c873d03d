"""The `openwater` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import openwater
from openwater.cli.command_help import COMMANDS
from openwater.errors import OpenwaterError, suggest, without_passwords
from openwater.processes import Interrupted, interruptible


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with interruptible():
            if command in ("-h", "--help"):
                print(_overview())
            else:
                _run(command, _parse(command, rest))
    except OpenwaterError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except Interrupted as stop:
        message = "Stopped. Run the same command again to resume." if command == "train" else "Stopped."
        print(message, file=sys.stderr)
        return stop.exit_status
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(without_passwords(message))


def _overview() -> str:
    lines = "\n".join(f"  {name:<11}{command.summary}" for name, command in COMMANDS.items())
    return f"usage: openwater COMMAND [key=value …]\n\n{lines}\n\n`openwater COMMAND --help` gives examples."


def _parse(command: str, arguments: Sequence[str]) -> argparse.Namespace:
    if command not in COMMANDS:
        raise OpenwaterError(f"There is no command {command}. {suggest(command, COMMANDS)}")
    parser = _Parser(
        f"openwater {command}",
        description=COMMANDS[command].help,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "-cd",
        "--config-dir",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="a folder of your own configs; ./conf is always read",
    )
    if command == "list":
        parser.add_argument("group", nargs="?", help="such as experiment, neck or sweep")
        return parser.parse_args(arguments)
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="settings, in Hydra's syntax")
    parser.add_argument("--cfg", action="store_true", help="print every setting, and stop")
    if command == "train":
        parser.add_argument(
            "-m", "--multirun", action="store_true", help="one job for each of several values"
        )
    return parser.parse_intermixed_args(arguments)


def _run(command: str, options: argparse.Namespace) -> None:
    from openwater.cli import printing  # only now, so that --help is instant
    from openwater.config.invocation import read_invocation
    from openwater.console import show_messages
    from openwater.experiments.sweeps.expansion import asks_for_sweep

    show_messages()
    if command == "list":
        printing.print_choices(openwater.list_choices(options.group, config_dir=options.config_dir))
        return
    invocation = read_invocation(command, options.overrides, options.config_dir)
    is_sweep = command == "train" and (options.multirun or asks_for_sweep(invocation))
    if options.cfg and command == "train":
        from openwater.api.train import job_configs

        by_label = job_configs(*options.overrides, config_dir=options.config_dir, multirun=is_sweep)
        printing.print_config(by_label if is_sweep else next(iter(by_label.values())))
    elif options.cfg:
        printing.print_config(invocation.config())
    else:
        if COMMANDS[command].runs_a_model:
            openwater.keep_freed_memory()  # the process is ours
        function = openwater.sweep if is_sweep else getattr(openwater, command)
        result = function(*options.overrides, config_dir=options.config_dir)
        if print_result := printing.PRINTERS.get(command):
            print_result(result)
