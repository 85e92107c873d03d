"""From a command line to tables, rows and one config for each job.

Hydra's own sweeper cannot serve `sweep=`: it knows nothing of rows, or of rows that tables share.
"""

import copy
import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from hydra.core.utils import env_override
from omegaconf import DictConfig

from openwater.config.composing import Configs, key_of, parse, resolve_config, resolving
from openwater.config.hydra_settings import HydraSettings, asks_for_multirun, read_sweeper
from openwater.config.interpolation import escape_interpolations
from openwater.config.invocation import Invocation
from openwater.config.redaction import describe_command
from openwater.config.train import MODEL_GROUPS, JobConfig, TrainSettings
from openwater.errors import OpenwaterError
from openwater.experiments.sweeps.axes import MOST_JOBS, list_values
from openwater.experiments.sweeps.search_space import SearchSpace, is_search, read_search_space
from openwater.experiments.sweeps.tables import Row, Table, load_tables
from openwater.outputs import check_holds_runs

log = logging.getLogger(__name__)

LAUNCHER_LOGS = ".launcher"
# Any key within these may be given, declared or not. They are checked by name later.
OPEN_SECTIONS = r"(trainer|recipe)\.|hydra\.job\.env_set\.|hydra\.sweeper\.(params|sampler)\."
PRETRAINED = "backbone.pretrained"  # a sweep passes it to the rows that have it; it changes no architecture


@dataclass
class ExpandedTable:
    table: Table
    configs: dict[str, list[JobConfig]] = field(default_factory=dict)  # row label → one for each seed


@dataclass(frozen=True)
class Request:
    name: str
    tables: list[ExpandedTable]
    configs: Configs
    hydra: HydraSettings
    launcher_logs: Path
    search: SearchSpace | None = None  # then the one row is a sample of its trials


def asks_for_sweep(invocation: Invocation) -> bool:
    """Without -m."""
    return invocation.names_a_sweep or _read_sweeping(invocation.configs, invocation.overrides)[1]


def expand(configs: Configs, overrides: Sequence[str], multirun: bool) -> Request:
    sweeper, mode_is_multirun = _read_sweeping(configs, overrides)
    multirun = multirun or mode_is_multirun
    is_searching = sweeper is not None and is_search(sweeper)
    params = _as_overrides(sweeper["params"]) if sweeper else []
    if not multirun and (params or is_searching):
        log.warning("As in Hydra, hydra.sweeper is used only with -m. This is one run, without it.")
        params, is_searching = [], False
    # As in Hydra, the last of two overrides of one key wins, and the command line's over the sweeper's.
    given = {_axis_of(override): override for override in (*params, *overrides)}
    sweeps = [one.partition("=")[2] for one in _pop_values(configs, given, "sweep", multirun)]
    sweeps = [name for name in sweeps if name != "null"]
    command = describe_command(["train", "-m"] if multirun else ["train"], overrides, configs.user_folders)
    composer = _Composer(configs, _pop_values(configs, given, "seed", multirun), sweeper, command)
    if sweeper and is_searching:
        if sweeps:
            raise OpenwaterError("A search tunes one experiment, and not the rows of sweep=. Leave one out.")
        return _expand_search(composer, sweeper, list(given.values()))

    axes = {key: list_values(configs, override, multirun) for key, override in given.items()}
    if (count := math.prod(map(len, axes.values())) * max(len(composer.seeds), 1)) > MOST_JOBS:
        raise OpenwaterError(f"These values make {count:,} jobs, and a command has at most {MOST_JOBS:,}.")
    varied = [position for position, values in enumerate(axes.values()) if len(values) > 1]
    combinations = {
        " ".join(values[position] for position in varied): list(values) for values in product(*axes.values())
    }

    if not sweeps:
        rows = {label: composer.each_seed(arguments) for label, arguments in combinations.items()}
        model = next(iter(rows.values()))[0].model_name
        rows = {label or model: jobs for label, jobs in rows.items()}
        keys = [list(axes)[position] for position in varied]
        name = "-".join(keys if {"experiment", "model"} & set(keys) else [model, *keys])
        table = Table(name, [Row(label) for label in rows], baseline=next(iter(rows)))
        return composer.request(name, [ExpandedTable(table, rows)])

    if clash := [key for key in map(key_of, axes) if key in (*MODEL_GROUPS, "weights")]:
        raise OpenwaterError(
            f"Each row of a sweep chooses its own model, so {clash[0]}= would mislabel them. "
            "Leave it out, or write a sweep file of your own."
        )
    tables = {table.name: table for name in sweeps for table in load_tables(configs, name)}
    expanded = [
        composer.table(table, label, arguments)
        for table in tables.values()
        for label, arguments in combinations.items()
    ]
    return composer.request("+".join(sweeps), expanded)


def _expand_search(composer: "_Composer", sweeper: dict[str, Any], overrides: list[str]) -> Request:
    space = read_search_space(composer.configs, sweeper, overrides, composer.each_seed)
    sample, *_ = [space.compose(point) for point in space.extremes()]  # a mistake shows before any trial
    name = space.settings.study_name or f"{sample[0].model_name}-search"
    table = Table(name, [Row(name)], baseline=name)
    return replace(composer.request(name, [ExpandedTable(table, {name: sample})]), search=space)


def _read_sweeping(configs: Configs, overrides: Sequence[str]) -> tuple[dict[str, Any] | None, bool]:
    """`hydra.sweeper`, and whether `hydra.mode` is MULTIRUN. They are needed before any job is known."""
    if not configs.user_folders and not any("hydra" in override for override in overrides):
        return None, False  # none of our own files sets them
    deciding = {
        _axis_of(override): list_values(configs, override, multirun=True)[0]
        for override in overrides
        if key_of(override).partition("@")[0] in configs.groups() - {"sweep"}
        or re.match(r"hydra[./](sweeper|mode)", key_of(override))
    }
    config, _ = _compose(configs, *deciding.values())
    with resolving(config, configs.now):
        return read_sweeper(config.hydra), asks_for_multirun(config.hydra)


def _compose(configs: Configs, *arguments: str) -> tuple[DictConfig, dict[str, str]]:
    return configs.compose("train", [re.sub(rf"^\+*(?={OPEN_SECTIONS})", "++", item) for item in arguments])


def _as_overrides(params: dict[str, Any]) -> list[str]:
    return [f"{key}={'null' if values is None else values}" for key, values in params.items()]


def _axis_of(override: str) -> str:
    """Removing a key and adding it anew are two steps."""
    return f"~{key_of(override)}" if override.startswith("~") else key_of(override)


def _pop_values(configs: Configs, given: dict[str, str], key: str, multirun: bool) -> list[str]:
    return list_values(configs, given.pop(key), multirun) if key in given else []


class _Composer:
    def __init__(
        self, configs: Configs, seeds: list[str], sweeper: dict[str, Any] | None, command: str
    ) -> None:
        self.configs, self.seeds, self.sweeper, self.command = configs, seeds, sweeper, command
        self.compose = cache(partial(_compose, configs))  # it is slow, and tables share many rows
        self.hydra: HydraSettings | None = None  # these two are the first job's
        self.launcher_logs: Path | None = None

    def request(self, name: str, tables: list[ExpandedTable]) -> Request:
        if not self.hydra or not self.launcher_logs:
            raise OpenwaterError(f"No row of {name} is built, so there is nothing to train.")
        if self.hydra.job_name and not self.hydra.launcher:
            log.warning("hydra.job.name only names a launcher's jobs, and these run here.")
        return Request(name, tables, self.configs, self.hydra, self.launcher_logs)

    def job(self, arguments: list[str], seed: str | None = None) -> JobConfig:
        config, choices = self.compose(*arguments)
        if seed:
            config = copy.deepcopy(config)
            config.seed = parse(seed).value()
        with resolving(config, self.configs.now):
            environment = dict(config.hydra.job.env_set)
        with env_override(environment):
            settings = TrainSettings.parse(resolve_config(config, self.configs.now))
            check_holds_runs(settings.output)
            self._share_hydra_settings(config, settings.output)
        return JobConfig(settings, choices, frozenset(map(key_of, arguments)), self.command)

    def _share_hydra_settings(self, config: DictConfig, output: Path) -> None:
        self.launcher_logs = self.launcher_logs or output.resolve() / LAUNCHER_LOGS
        config.hydra.sweep.dir = escape_interpolations(str(self.launcher_logs))
        with resolving(config, self.configs.now):
            own = HydraSettings.read(config.hydra)
            sweeper = read_sweeper(config.hydra)
        if self.sweeper is not None and sweeper != self.sweeper:
            raise OpenwaterError(
                "hydra.sweeper decides which jobs a command has, so one row or one of several choices "
                "cannot set it. Give it in the command, or in a file that all its jobs share."
            )
        self.hydra = self.hydra or own
        if key := self.hydra.first_difference(own):
            raise OpenwaterError(
                f"The jobs of one command are launched together, but these differ in {key}. "
                "Give it on the command line, or run them with a command each."
            )

    def each_seed(self, arguments: list[str]) -> list[JobConfig]:
        return [self.job(arguments, seed) for seed in self.seeds] or [self.job(arguments)]

    def table(self, table: Table, variant: str, arguments: list[str]) -> ExpandedTable:
        title = ", ".join(filter(None, [table.title or table.name, variant]))
        expanded = ExpandedTable(replace(table, title=title, rows=[replace(row) for row in table.rows]))
        pretraining = [argument for argument in arguments if key_of(argument) == PRETRAINED]
        arguments = [argument for argument in arguments if argument not in pretraining]
        changes_model = any(key_of(argument).partition(".")[0] in MODEL_GROUPS for argument in arguments)
        data = [f"data={table.data}"] if table.data else []  # first, so that a later choice wins
        for row in expanded.table.rows:
            if row.not_built:
                continue
            if clash := set(map(key_of, row.overrides)) & set(map(key_of, arguments)):
                raise OpenwaterError(
                    f"The row {row.label} of {table.name} sets {min(clash)} itself. Leave that out."
                )
            try:
                own = data + row.arguments() + arguments
                job = self.job(own)
                if "pretrained" in job.settings.backbone:
                    own += pretraining
                    if PRETRAINED in map(key_of, row.overrides) and self.job(own).settings != job.settings:
                        _relabel(expanded.table, row, f"{row.label} ({pretraining[-1]})")
                expanded.configs[row.label] = self.each_seed(own)
            except OpenwaterError as error:
                raise OpenwaterError(f"{table.name}, row {row.label}: {error}") from error
            if changes_model and _model(job) != _model(self.job(row.arguments())):
                row.published = {}  # they were measured on another architecture
        return expanded


def _relabel(table: Table, row: Row, label: str) -> None:
    """Its own label would claim what it no longer does."""
    if table.baseline == row.label:
        table.baseline = label
    row.label, row.latex = label, None


def _model(job: JobConfig) -> list[Any]:
    return [job.settings.model, job.settings.architecture]
