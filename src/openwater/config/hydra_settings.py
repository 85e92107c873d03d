"""Hydra's own settings, from a file or the command line. Each is obeyed, or refused by name."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from omegaconf import MISSING, DictConfig, OmegaConf

from openwater.errors import OpenwaterError

# Those of `train`. Any other that differs from Hydra's default is refused.
OBEYED = ("launcher", "sweeper", "mode", "job.name", "job.env_set", "job.env_copy")
FILLED_BY_HYDRA = ("runtime", "overrides", "searchpath", "job.override_dirname", "job.config_name")
ALREADY_TRUE = {"job.chdir": False, "output_subdir": None}
INSTEAD = {
    "run": "Runs go to output=.",
    "sweep": "Runs go to output=.",
    "output_subdir": "Each run's folder has its config.yaml.",
    "job.chdir": "Jobs run in the current folder.",
    "callbacks": "Lightning's callbacks are chosen with callbacks=.",
}

# Submitit would ask for one hour, and never submit a job again. What is missing follows from the jobs.
SLURM_DEFAULTS = {"timeout_min": 24 * 60, "max_num_timeout": 100} | dict.fromkeys(
    ("name", "gpus_per_node", "cpus_per_task", "mem_gb"), MISSING
)


@dataclass(frozen=True)
class HydraSettings:
    """What all jobs of a command share."""

    launcher: dict[str, Any] | None  # the keys of a launcher plugin; None runs jobs on this machine
    job_name: str | None
    environment: dict[str, str]

    @classmethod
    def read(cls, hydra: DictConfig) -> "HydraSettings":
        """Only where interpolations resolve."""
        launcher = _resolved(hydra.launcher)
        for key in ("nodes", "tasks_per_node"):
            if launcher.get(key, 1) != 1:
                raise OpenwaterError(
                    f"hydra.launcher.{key} must be 1. A job is one task, which trainer.devices=N spreads "
                    "over the GPUs of one machine."
                )
        return cls(
            None if launcher == _defaults()["launcher"] else launcher,
            None if hydra.job.name == _defaults()["job"]["name"] else hydra.job.name,
            _resolved(hydra.job.env_set),
        )

    @property
    def uses_slurm(self) -> bool:
        return self.launcher is not None and "slurm" in self.launcher["_target_"].lower()

    def first_difference(self, other: "HydraSettings") -> str | None:
        ours, theirs = self._as_keys(), other._as_keys()
        return next((key for key in ours | theirs if ours.get(key) != theirs.get(key)), None)

    def _as_keys(self) -> dict[str, Any]:
        launcher = self.launcher or {}
        job = {"name": self.job_name, "env_set": self.environment}
        return {"hydra/launcher": launcher.get("_target_")} | dict(
            leaves({"hydra": {"launcher": launcher, "job": job}})
        )


def read_sweeper(hydra: DictConfig) -> dict[str, Any]:
    """Its `params` stay unresolved: they become overrides, which each job resolves."""
    sweeper = {key: hydra.sweeper[key] for key in hydra.sweeper if key != "params"}
    params = hydra.sweeper.get("params")
    if params is not None and not isinstance(params, DictConfig):
        raise OpenwaterError("hydra.sweeper.params maps each key to its values, such as seed: 0,1,2.")
    sweeper = {
        key: _resolved(value) if OmegaConf.is_config(value) else value for key, value in sweeper.items()
    }
    return sweeper | {"params": dict(leaves(_plain(params))) if params else {}}


def asks_for_multirun(hydra: DictConfig) -> bool:
    return hydra.mode is not None and hydra.mode.name == "MULTIRUN"


def check_hydra_settings(hydra: DictConfig) -> list[str]:
    """Refuses what no command obeys. Returns those of OBEYED that are set."""
    defaults, obeyed = dict(leaves(_defaults())), []
    given = dict(leaves(_plain(hydra)))
    for key in given | defaults:
        value, default = given.get(key, MISSING), defaults.get(key, MISSING)
        if value in (default, ALREADY_TRUE.get(key, default)):
            continue
        if section := _section_of(key, OBEYED):
            obeyed.append(f"hydra.{section}")
        elif not _section_of(key, FILLED_BY_HYDRA):
            advice = INSTEAD.get(_section_of(key, INSTEAD) or "", "")
            raise OpenwaterError(f"hydra.{key} would have no effect, so leave it out. {advice}".strip())
    return list(dict.fromkeys(obeyed))


@contextmanager
def initialized_hydra(folder: Path) -> Iterator[None]:
    """The caller may be a Hydra application itself, and gets its own Hydra back."""
    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(folder), version_base="1.3"), _slurm_defaults():
            yield
    finally:
        GlobalHydra.instance().hydra = callers


@contextmanager
def _slurm_defaults() -> Iterator[None]:
    """In place of the plugin's own, so that any file or override that builds on it has the last word."""
    store, group, name = ConfigStore.instance(), "hydra/launcher", "submitit_slurm"
    if f"{name}.yaml" not in store.list(group):
        yield
        return
    original, ours = (store.load(f"{group}/{name}.yaml") for _ in range(2))
    for key, value in SLURM_DEFAULTS.items():
        ours.node[key] = value
    store.store(name, ours.node, group, provider=original.provider)
    try:
        yield
    finally:
        store.store(name, original.node, group, provider=original.provider)


def leaves(node: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that is not a mapping, by its dotted key."""
    for key, value in node.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _section_of(key: str, sections: Iterable[str]) -> str | None:
    return next((section for section in sections if f"{key}.".startswith(f"{section}.")), None)


@cache
def _defaults() -> Any:
    with initialized_hydra(Path(__file__).parent):
        return _plain(compose(return_hydra_config=True).hydra)


def _plain(node: Any) -> Any:
    return OmegaConf.to_container(node)


def _resolved(node: Any) -> Any:
    return OmegaConf.to_container(node, resolve=True)
