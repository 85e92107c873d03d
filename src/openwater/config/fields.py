"""From a resolved config to a dataclass of settings, whose annotations say what each key may be."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import Field, field, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from openwater.errors import OpenwaterError, suggest

Section = dict[str, Any]  # a mapping that whatever it names checks, such as a part with its `_target_`

_UNFIT = object()


def setting(
    *,
    least: float = -math.inf,
    most: float = math.inf,
    decides_id: bool | None = None,
    through: str | None = None,
) -> Any:
    """A field. Its default is in conf/. The limits hold for a number, or for each one in a list.

    `decides_id` says whether a key of `train` changes a run's result, and so its id. Its value is hashed,
    unless it counts `through` something else.
    """
    return field(metadata={"least": least, "most": most, "decides_id": decides_id, "through": through})


def deciding_values(parsed: Any) -> dict[str, Any]:
    """Those of a dataclass of settings that a run's id hashes."""
    hashed = (one for one in fields(parsed) if one.metadata["decides_id"] and not one.metadata["through"])
    return {one.name: getattr(parsed, one.name) for one in hashed}


def parse_settings[Settings](kind: type[Settings], config: Mapping[str, Any], prefix: str = "") -> Settings:
    """Refuses a key that `kind` does not have, and a value that its field does not allow."""
    declared: dict[str, Field[Any]] = {one.name: one for one in fields(kind)}  # type: ignore[arg-type]
    check_known(config, declared, prefix)
    values = {}
    for name, annotation in get_type_hints(kind).items():
        if name not in config:
            raise OpenwaterError(f"{prefix}{name} is needed, and cannot be removed.")
        least, most = (
            declared[name].metadata.get(*limit) for limit in (("least", -math.inf), ("most", math.inf))
        )
        values[name] = _convert(config[name], annotation, least, most, f"{prefix}{name}")
        if values[name] is _UNFIT and annotation is Path:
            raise OpenwaterError(f"Give one path as {prefix}{name}=PATH.")
        if values[name] is _UNFIT:
            raise OpenwaterError(
                f"{prefix}{name} is {_describe(annotation, least, most)}, not {config[name]}."
            )
    return kind(**values)


def check_known(keys: Iterable[str], known: Iterable[str], prefix: str = "") -> None:
    for key in keys:
        if key not in known:
            raise OpenwaterError(f"There is no key {prefix}{key}. {suggest(str(key), known)}")


def _convert(value: Any, annotation: Any, least: float, most: float, key: str) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        options = (_convert(value, option, least, most, key) for option in arguments)
        return next((option for option in options if option is not _UNFIT), _UNFIT)
    if origin is Literal:
        return value if any(type(value) is type(one) and value == one for one in arguments) else _UNFIT
    if origin is list and isinstance(value, list):
        items = [_convert(item, arguments[0], least, most, key) for item in value]
        return _UNFIT if _UNFIT in items else items
    if isinstance(annotation, type) and is_dataclass(annotation) and isinstance(value, dict):
        return parse_settings(annotation, value, f"{key}.")
    if annotation in (int, float):
        is_number = type(value) is int or type(value) is annotation
        return value if is_number and least <= value <= most else _UNFIT
    if annotation in (str, Path):  # YAML reads a name such as 2024 as a number
        return annotation(str(value)) if type(value) in (str, int, float) and value != "" else _UNFIT
    return value if annotation is Any or type(value) is (origin or annotation) else _UNFIT


def _describe(annotation: Any, least: float, most: float) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return " or ".join(_describe(option, least, most) for option in arguments if option is not NoneType)
    if origin is Literal:
        return " or ".join(map(str, arguments))
    if origin is list:
        return f"a list, each entry being {_describe(arguments[0], least, most)}"
    if annotation in (int, float):
        noun = "a whole number" if annotation is int else "a number"
        if math.isfinite(most):
            return f"{noun} from {least:,} to {most:,}"
        return f"{noun} of at least {least:,}" if math.isfinite(least) else noun
    return {bool: "true or false", str: "text", Path: "one path"}.get(annotation, "a set of keys of its own")
