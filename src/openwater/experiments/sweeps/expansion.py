"""From a command line to tables, rows and one config for each job.

Hydra's own sweeper cannot serve `sweep=`: it knows nothing of rows, or of rows that tables share.
"""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from typing import Any

from omegaconf import DictConfig

from openwater.config.composing import Configs, key_of, parse, resolve_config
from openwater.config.train import MODEL_GROUPS, JobConfig, TrainSettings
from openwater.errors import OpenwaterError
from openwater.experiments.sweeps.tables import Row, Table, load_tables
from openwater.outputs import check_holds_runs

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
    launcher_overrides: list[str]


def expand(configs: Configs, overrides: Sequence[str], multirun: bool) -> Request:
    launcher = [override for override in overrides if key_of(override).startswith("hydra")]
    if launcher and "hydra/launcher" not in map(key_of, launcher):
        raise OpenwaterError(
            f"{key_of(launcher[0])} has no effect without hydra/launcher=. Runs go to output=."
        )
    # As in Hydra, the last of two overrides of one key wins.
    axes = {
        key_of(override): _values(override, multirun) for override in overrides if override not in launcher
    }
    sweeps = [name for value in axes.pop("sweep", []) if (name := value.partition("=")[2]) != "null"]
    seeds = axes.pop("seed", [])
    varied = [position for position, values in enumerate(axes.values()) if len(values) > 1]
    combinations = {
        " ".join(values[position] for position in varied): list(values) for values in product(*axes.values())
    }
    composer = _Composer(configs, seeds)

    if not sweeps:
        rows = {label: composer.each_seed(arguments) for label, arguments in combinations.items()}
        model = next(iter(rows.values()))[0].model_name
        rows = {label or model: jobs for label, jobs in rows.items()}
        keys = [list(axes)[position] for position in varied]
        name = "-".join(keys if {"experiment", "model"} & set(keys) else [model, *keys])
        table = Table(name, [Row(label) for label in rows], baseline=next(iter(rows)))
        return Request(name, [ExpandedTable(table, rows)], configs, launcher)

    if clash := [key for key in axes if key in (*MODEL_GROUPS, "weights")]:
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
    return Request("+".join(sweeps), expanded, configs, launcher)


def _values(override: str, multirun: bool) -> list[str]:
    parsed = parse(override)
    if not parsed.is_sweep_override():
        return [override]
    if not multirun:
        raise OpenwaterError(f"{override} has several values. Add -m to run one job for each.")
    if not (parsed.is_choice_sweep() or parsed.is_range_sweep()):
        raise OpenwaterError(f"Cannot expand {override}. List the values, or use range(start, stop).")
    return [f"{parsed.get_key_element()}={value}" for value in dict.fromkeys(parsed.sweep_string_iterator())]


class _Composer:
    def __init__(self, configs: Configs, seeds: list[str]) -> None:
        self.configs, self.seeds = configs, seeds
        self.compose = cache(self._compose)  # it is slow, and tables share many rows

    def _compose(self, *arguments: str) -> tuple[DictConfig, dict[str, str]]:
        # Any key of Lightning's Trainer may be given, declared or not. They are checked by name later.
        return self.configs.compose(
            "train", [re.sub(r"^\+*trainer\.", "++trainer.", item) for item in arguments]
        )

    def job(self, arguments: list[str], seed: str | None = None) -> JobConfig:
        config, choices = self.compose(*arguments)
        if seed:
            config = copy.deepcopy(config)
            config.seed = parse(seed).value()
        settings = TrainSettings.parse(resolve_config(config))
        check_holds_runs(settings.output)
        return JobConfig(settings, choices, frozenset(map(key_of, arguments)))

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
            if clash := {key_of(item) for item in row.overrides} & {
                key_of(item) for item in arguments + pretraining
            }:
                raise OpenwaterError(
                    f"The row {row.label} of {table.name} sets {min(clash)} itself. Leave that out."
                )
            try:
                own = data + row.arguments() + arguments
                job = self.job(own)
                if "pretrained" in job.settings.backbone:
                    own += pretraining
                expanded.configs[row.label] = self.each_seed(own)
            except OpenwaterError as error:
                raise OpenwaterError(f"{table.name}, row {row.label}: {error}") from error
            if changes_model and _model(job) != _model(self.job(row.arguments())):
                row.published = {}  # they were measured on another architecture
        return expanded


def _model(job: JobConfig) -> list[Any]:
    return [job.settings.model, job.settings.architecture]
