"""Turning a config's `_target_` into an object, with errors that a user can act on."""

import importlib
from collections.abc import Iterator
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from openwater.errors import OpenwaterError, suggest
from openwater.own_modules import allow_import
from openwater.signatures import signature


def build(config: dict[str, Any], **overrides: Any) -> Any:
    for node in targets(config):
        _check_keys(node)
    try:
        return instantiate(config, _convert_="all", **overrides)
    except InstantiationException as error:
        if isinstance(error.__cause__, OpenwaterError):
            raise error.__cause__ from None
        raise OpenwaterError(" ".join(str(error).splitlines())) from error


def targets(config: Any) -> Iterator[dict[str, Any]]:
    """Every mapping in a config that has a `_target_`."""
    if isinstance(config, dict) and "_target_" in config:
        yield config
    if isinstance(config, dict | list):
        for child in config.values() if isinstance(config, dict) else config:
            yield from targets(child)


def named_modules(config: Any) -> set[str]:
    return {node["_target_"].rpartition(".")[0] for node in targets(config)}


def locate(target: str) -> Any:
    module, _, name = target.rpartition(".")
    allow_import(module)
    try:
        found = vars(importlib.import_module(module))
    except (ImportError, SyntaxError, ValueError) as error:
        raise OpenwaterError(
            f"Cannot import {target}: {error}. "
            "Your own files belong in the current folder, or beside your config folder."
        ) from error
    if name not in found:
        public = [key for key in found if not key.startswith("_")]
        raise OpenwaterError(f"{module} has no {name}. {suggest(name, public)}")
    return found[name]


def _check_keys(node: dict[str, Any]) -> None:
    parameters = signature(locate(node["_target_"])).parameters
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in node:
            if not key.startswith("_") and key not in parameters:
                raise OpenwaterError(f"{node['_target_']} has no setting {key}. {suggest(key, parameters)}")
