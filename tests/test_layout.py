"""The package's layers: what each may import, and where untyped settings end."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "src" / "openwater"
# From the top. Each imports only from those after it.
LAYERS = [
    "__main__",
    "cli",
    "api",
    "experiments",
    "config",
    "recipes",  # like datasets, transforms and parts: the stable names of what the next layer defines
    "training",
    "sightings",
    "inference",
    "inspection",
    "evaluation",
    "datasets",
    "transforms",
    "data",
    "parts",
    "models",
    "overlapping",
    "boxes",
    # These know nothing of detection.
    "own_code",
    "building",
    "signatures",
    "outputs",
    "hardware",
    "processes",
    "memory",
    "console",
    "extras",
    "files",
    "own_modules",
    "environment",
    "errors",
]


def layer_of(file):
    return file.relative_to(PACKAGE).parts[0].removesuffix(".py")


def below(layer):
    return LAYERS[LAYERS.index(layer) + 1 :]


def source_files(layers):
    files = [file for file in sorted(PACKAGE.rglob("*.py")) if layer_of(file) in layers]
    assert files
    return files


def imported_names(file):
    """Each as its dotted parts, whether imported at the top, in a function or for type checking."""
    package = ".".join(file.parent.relative_to(PACKAGE.parent).parts)
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*module.split("."), alias.name] for alias in node.names)


PRESENT = sorted({layer_of(file) for file in PACKAGE.rglob("*.py")} - {"__init__"})


def test_every_module_has_a_place_in_the_order():
    assert set(PRESENT) <= set(LAYERS)


@pytest.mark.parametrize("layer", PRESENT)
def test_imports_point_down(layer):
    allowed = {layer, *below(layer), "__version__"}
    upwards = [
        f"{file.relative_to(PACKAGE)} imports {'.'.join(name)}"
        for file in source_files([layer])
        for name in imported_names(file)
        if name[0] == "openwater" and not allowed.issuperset(name[1:2])
    ]
    assert upwards == []


def test_nothing_below_training_imports_lightning_or_wandb():
    found = [
        f"{file.relative_to(PACKAGE)} imports {name[0]}"
        for file in source_files(below("training"))
        for name in imported_names(file)
        if name[0] in ("lightning", "lightning_fabric", "pytorch_lightning", "wandb")
    ]
    assert found == []


def indexed_settings(files):
    return [
        f"{file.relative_to(PACKAGE)}:{number}"
        for file in files
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1)
        if re.search(r"""settings\[["']""", line)
    ]


def test_settings_are_typed_below_config():
    assert indexed_settings(source_files(below("config"))) == []


def test_the_report_reads_settings_through_their_typed_view():
    files = [*PACKAGE.glob("experiments/report/*.py"), PACKAGE / "experiments/runs/stored.py"]
    assert indexed_settings(files) == []


def test_the_report_composes_no_configs():
    names = {name[-1] for file in PACKAGE.glob("experiments/report/*.py") for name in imported_names(file)}
    assert "TrainingProtocol" in names
    assert not names & {"Configs", "composing", "compose_protocol", "manifest_protocols"}
