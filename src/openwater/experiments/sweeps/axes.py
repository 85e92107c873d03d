"""The values that one override stands for, in any of Hydra's sweep forms."""

import random
from itertools import islice

from hydra.core.override_parser.types import ChoiceSweep, Glob, Override, RangeSweep
from hydra.errors import HydraException

from openwater.config.composing import Configs, parse
from openwater.errors import OpenwaterError, suggest

MOST_JOBS = 10_000


def list_values(configs: Configs, override: str, multirun: bool) -> list[str]:
    """As overrides of one value each."""
    parsed = parse(override)
    if not parsed.is_sweep_override():
        return [override]
    if parsed.is_hydra_override():
        raise OpenwaterError(f"{parsed.key_or_group} takes one value: Hydra's own settings cannot be swept.")
    if not multirun:
        raise OpenwaterError(f"{override} has several values. Add -m to run one job for each.")
    if parsed.is_interval_sweep():
        raise OpenwaterError(
            f"{override} can only be searched. Add hydra/sweeper=optuna, or use range(start, stop, step)."
        )
    sweep = parsed.value()
    if isinstance(sweep, Glob):
        values = _match_choices(configs, parsed, sweep)
    else:
        assert isinstance(sweep, ChoiceSweep | RangeSweep)
        values = _enumerate(parsed, sweep)
    return [f"{parsed.get_key_element()}={value}" for value in values]


def _match_choices(configs: Configs, parsed: Override, glob: Glob) -> list[str]:
    group = parsed.key_or_group
    if group not in configs.groups():
        raise OpenwaterError(
            f"glob() picks from a config group, and {group} is none. {suggest(group, configs.groups())}"
        )
    names = sorted(name for name in configs.options(group) if "/" not in name)  # as Hydra lists them
    if not (matches := glob.filter(names)):
        raise OpenwaterError(f"{parsed.input_line} matches nothing. `openwater list {group}` has the names.")
    return matches


def _enumerate(parsed: Override, sweep: ChoiceSweep | RangeSweep) -> list[str]:
    is_shuffled, sweep.shuffle = sweep.shuffle, False
    try:
        values = list(islice(parsed.sweep_string_iterator(), MOST_JOBS + 1))
    except (HydraException, ValueError) as error:
        raise OpenwaterError(f"Cannot expand {parsed.input_line}: {error}.") from error
    if not values:
        raise OpenwaterError(f"{parsed.input_line} has no values.")
    if len(values) > MOST_JOBS:
        raise OpenwaterError(f"{parsed.input_line} has more than {MOST_JOBS:,} values.")
    if is_shuffled:  # alike every time, so that the same command gives the same table
        random.Random(0).shuffle(values)
    return list(dict.fromkeys(values))
