"""A sweep's definition: its rows, its baseline, and the figures that a paper printed for them."""

import re
from dataclasses import dataclass, field, fields
from itertools import accumulate
from typing import Any

import yaml

from openwater.config.composing import Configs, repeated_keys
from openwater.errors import OpenwaterError, suggest
from openwater.files import parse_yaml


@dataclass
class Row:
    label: str
    experiment: str | None = None
    overrides: list[str] = field(default_factory=list)
    published: dict[str, Any] = field(default_factory=dict)
    not_built: str | None = None  # why there is no model for this row
    latex: str | None = None  # its label in LaTeX tables, where this alone is not escaped

    def arguments(self) -> list[str]:
        return [f"experiment={self.experiment}", *self.overrides] if self.experiment else list(self.overrides)


@dataclass
class Table:
    name: str
    rows: list[Row]
    title: str | None = None
    baseline: str | None = None  # a row's label; the first row unless given
    note: str | None = None
    data: str | None = None  # the config of its data set, unless the command line chooses one
    split: str = "val"  # that its rows are scored on; training always validates on val
    whole_models: bool = False  # rows are unrelated detectors, and not variants of one


def load_tables(configs: Configs, name: str, included_by: tuple[str, ...] = ()) -> list[Table]:
    """The table of `sweep=name`, or those that it lists under `include`."""
    path, chain = configs.find("sweep", name), (*included_by, name)
    if name in included_by:
        raise OpenwaterError(f"The sweep {name} includes itself: {' → '.join(chain)}. Remove one include.")
    try:
        content = parse_yaml(path.read_bytes())
    except (yaml.YAMLError, RecursionError) as error:
        raise OpenwaterError(f"Cannot read {path}: {' '.join(str(error).split())}") from error
    if isinstance(content, dict) and list(content) == ["include"]:
        names = content["include"]
        if not isinstance(names, list) or not names:
            raise OpenwaterError(f"{path}: include is a list of sweeps, such as [mfef_table3, mfef_table4].")
        return [table for included in names for table in load_tables(configs, str(included), chain)]

    table = _checked(Table, content, str(path), name=name)
    if not isinstance(table.rows, list) or not table.rows:
        raise OpenwaterError(f"{path}: rows must list at least one row.")
    if table.split not in ("val", "test"):
        raise OpenwaterError(f"{path}: split is val or test, not {table.split}.")
    table.rows = [_checked(Row, row, f"{path}, row {number}") for number, row in enumerate(table.rows, 1)]
    for row in table.rows:
        row.label = str(row.label)
        if row.latex is not None:
            _check_latex(row.latex, f"{path}, row {row.label}")
        if not isinstance(row.overrides, list) or not all(isinstance(item, str) for item in row.overrides):
            raise OpenwaterError(
                f"{path}, row {row.label}: overrides is a list such as [neck=pan, epochs=50]."
            )
        for key, (first, *_, last) in repeated_keys(row.arguments()).items():
            raise OpenwaterError(f"{path}, row {row.label}: {key} is given twice, as {first} and {last}.")
    labels = [row.label for row in table.rows]
    if len(set(labels)) < len(labels):
        raise OpenwaterError(f"{path}: two rows are labelled {max(labels, key=labels.count)}.")
    table.baseline = labels[0] if table.baseline is None else str(table.baseline)
    if table.baseline not in labels:
        raise OpenwaterError(
            f"{path}: the baseline {table.baseline} is no row's label. {suggest(table.baseline, labels)}"
        )
    return [table]


def _check_latex(label: Any, where: str) -> None:
    """Refuses what would break the table around it."""
    if not isinstance(label, str) or not label.isprintable():  # in double quotes, YAML reads \t as a tab
        raise OpenwaterError(rf"{where}: latex is one line in single quotes, such as '\textbf{{Ours}}'.")
    if "\\\\" in label:
        raise OpenwaterError(f"{where}: latex has a line break, which would end the table's row.")
    unescaped = re.sub(r"\\.", "", label)
    depths = [0, *accumulate((letter == "{") - (letter == "}") for letter in unescaped)]
    if min(depths) < 0 or depths[-1] or unescaped.count("$") % 2:
        raise OpenwaterError(f"{where}: latex has a brace or a $ without its pair.")
    if stray := re.search(r"[%&#\\]", unescaped):
        raise OpenwaterError(f"{where}: latex has a bare {stray[0]}, which would break the table. Escape it.")


def _checked[T: (Row, Table)](kind: type[T], content: Any, where: str, **given: Any) -> T:
    names = [item.name for item in fields(kind) if item.name not in given]
    if isinstance(content, dict):
        for key in content:
            if key not in names:
                raise OpenwaterError(f"{where}: there is no key {key}. {suggest(str(key), names)}")
    if not isinstance(content, dict) or names[0] not in content:
        raise OpenwaterError(f"{where}: {names[0]} is missing.")
    return kind(**content, **given)
