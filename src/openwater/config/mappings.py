"""Settings such as `classes={ship:boat}`, whose own keys are the user's class names.

Hydra's grammar has no accents or quotes in a mapping's keys, and reads the name 007 as a number.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from openwater.config.composing import key_of, quoted
from openwater.errors import OpenwaterError

NUMBERS_BY_CLASS = {"threshold", "head.class_loss.class_weights"}
MAPPING_KEYS = {"classes", "data.classes", *NUMBERS_BY_CLASS}

_TEXT = r"""(?>\s*"[^"]*"\s*|\s*'[^']*'\s*|(?:\\.|[^,:{}\\])+)"""
_ENTRY = re.compile(rf"({_TEXT}):({_TEXT})")
_VALUE = re.compile(rf"null|\{{(?:{_TEXT}:{_TEXT}(?:,|(?=\}})))*\s*\}}")
_VALUES = re.compile(rf"(?:{_VALUE.pattern})(?:,(?:{_VALUE.pattern}))*")  # several are for -m
_INTERPOLATION = re.compile(r"(^|:)\s*\$\{")
_PLAIN_NAME = re.compile(r"\*|(?!(null|true|false|inf|nan)$)[a-z]\w*", re.ASCII | re.IGNORECASE)


def read_mappings(words: Sequence[str]) -> Iterator[str]:
    """The words of a command line, with each such mapping in a form that Hydra reads."""
    for word in _rejoined(words):
        key, _, value = word.partition("=")
        if re.fullmatch(r"'\{.*\}'", value):  # Windows' command prompt leaves the quotes
            value = value[1:-1]
        is_mapping = key_of(word) in MAPPING_KEYS and value.startswith(("{", "null,"))
        if not is_mapping or _INTERPOLATION.search(value):
            yield word
        elif _VALUES.fullmatch(value):
            mappings = [_parsed(key, one) for one in _VALUE.findall(value)]
            write = mapping_literal if len(mappings) == 1 else _row_literal
            yield f"{key}={','.join('null' if one is None else write(key, one) for one in mappings)}"
        else:
            raise OpenwaterError(
                f"Cannot read {word}. Write it as {{name:value,other name:value}}, and put a name that has "
                "a comma, a colon or a brace in quotes."
            )


def _rejoined(words: Sequence[str]) -> Iterator[str]:
    """Without quotes, a shell turns `key={a:b,c:d}` into `key=a:b key=c:d`."""

    def key_of_entry(word: str) -> str | None:
        key, _, value = word.partition("=")
        is_entry = ":" in value and not value.startswith(("{", "'{", "$", "null,"))
        return key if is_entry and key_of(word) in MAPPING_KEYS else None

    for key, group in groupby(words, key_of_entry):
        if key:
            yield f"{key}={{{','.join(word.partition('=')[2] for word in group)}}}"
        else:
            yield from group


def _parsed(key: str, text: str) -> dict[str, Any] | None:
    if text == "null":
        return None
    mapping: dict[str, Any] = {}
    for name, value in _ENTRY.findall(text[1:-1]):
        if _unquoted(name) in mapping:
            raise OpenwaterError(f"{key} names {_unquoted(name)} twice. Keep one.")
        mapping[_unquoted(name)] = _value(key, value.strip())
    return mapping


def _value(key: str, text: str) -> Any:
    if text.lower() in ("null", "none", "~"):
        return None
    if key_of(key) in NUMBERS_BY_CLASS:
        for number in (int, float):
            with suppress(ValueError):
                return number(text)
    return _unquoted(text)


def _unquoted(text: str) -> str:
    if inside := re.fullmatch(r"""\s*(["'])(.*)\1\s*""", text):
        return inside[2]
    return re.sub(r"\\(.)", r"\1", text.strip())


def mapping_literal(key: str, mapping: Mapping[Any, Any]) -> str:
    """The value of an override that gives exactly this mapping, in place of any that a config file has."""
    entries = {
        str(name): value.tolist() if hasattr(value, "tolist") else value  # NumPy's numbers
        for name, value in mapping.items()
    }
    for name, value in entries.items():
        if not isinstance(value, str | int | float | None):
            raise OpenwaterError(f"{key} takes one value for {name}, not {value!r}.")
    # OmegaConf makes the mapping from JSON, in which nothing is left that would end or interpolate the text.
    text = json.dumps(entries, ensure_ascii=False).replace("'", r"\u0027").replace("$", r"\u0024")
    return QuotedString(f"${{oc.create:'{text}'}}", Quote.double).with_quotes()


def _row_literal(key: str, mapping: Mapping[str, Any]) -> str:
    """One of several values labels a row of a table, so it stays legible where Hydra can read that."""
    if not all(map(_PLAIN_NAME.fullmatch, mapping)):
        return mapping_literal(key, mapping)
    values = (quoted(one) if isinstance(one, str) else json.dumps(one) for one in mapping.values())
    return f"{{{','.join(map('{}:{}'.format, mapping, values))}}}"
