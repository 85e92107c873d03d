"""How a row must be trained for its published figures to apply. A sweep stores this for the report."""

from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

from openwater.config.composing import Configs, resolve_config
from openwater.errors import OpenwaterError
from openwater.experiments.sweeps.tables import Row, Table


@dataclass(frozen=True)
class TrainingProtocol:
    recipe: dict[str, Any]
    image_size: int
    pretrained: bool  # its backbone
    augmentation: dict[str, Any] | None  # unknown for a row that names the user's own config files


def manifest_protocols(table: Table) -> dict[str, dict[str, Any]]:
    """By label, for each row that is built and has published figures."""
    rows = [row for row in table.rows if row.published and not row.not_built]
    return {row.label: asdict(compose_protocol(row)) for row in rows}


def compose_protocol(row: Row) -> TrainingProtocol:
    """From the built-in configs alone. A row's overrides may choose its augmentation, but not its recipe."""
    is_built_in = row.experiment in Configs().options("experiment")
    experiment = _compose(f"experiment={row.experiment}") if is_built_in else _compose()
    try:
        augmentation = _compose(*row.arguments())["augmentation"]
    except OpenwaterError:
        augmentation = None
    pretrained = bool(experiment["backbone"].get("pretrained"))
    return TrainingProtocol(experiment["recipe"], experiment["image_size"], pretrained, augmentation)


@cache
def _compose(*arguments: str) -> dict[str, Any]:
    return dict(resolve_config(Configs().compose("train", arguments)[0]))
