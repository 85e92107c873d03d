"""The user's own code behind a run, with digests that are blind to comments, docstrings and formatting."""

import ast
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from openwater.building import locate, targets
from openwater.own_modules import allow_import

LIBRARIES = {"openwater", "torch", "torchvision", "timm", "albumentations"}


def users_files(config: dict[str, Any]) -> dict[str, Path]:
    """Module → file, for the user's own parts and whatever of theirs those import."""
    named = {node["_target_"].rpartition(".")[0] for node in targets(config) if locate(node["_target_"])}
    own = [module for module in named if _package(module) not in LIBRARIES]
    packages = {_package(module) for module in own}
    return _with_imports(own, lambda name: _package(name) in packages or not _is_installed(_package(name)))


def digests(files: dict[str, Path]) -> dict[str, str]:
    return {module: _digest(file.read_bytes()) for module, file in sorted(files.items())}


def _package(module: str) -> str:
    return module.partition(".")[0]


def _is_installed(package: str) -> bool:
    if package in LIBRARIES or package in sys.stdlib_module_names:
        return True
    file = _file(package)
    return bool(
        file and ("site-packages" in file.parts or file.is_relative_to(sysconfig.get_path("purelib")))
    )


def _file(module: str) -> Path | None:
    allow_import(module)  # it is named by the settings, or imported by a module that is
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):  # a name imported from a module, or an optional import
        return None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def _with_imports(modules: Iterable[str], follow: Callable[[str], bool]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    waiting = list(modules)
    while waiting:
        if (module := waiting.pop()) not in found and (file := _file(module)):
            found[module] = file
            package = module if file.name == "__init__.py" else module.rpartition(".")[0]
            waiting += filter(follow, _imports(file.read_bytes(), package))
    return found


@lru_cache(maxsize=256)
def _imports(source: bytes, package: str) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return names


class _DropDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


@lru_cache(maxsize=256)
def _digest(source: bytes) -> str:
    return hashlib.sha256(ast.unparse(_DropDocstrings().visit(ast.parse(source))).encode()).hexdigest()[:16]
