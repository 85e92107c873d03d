"""The user's own code behind a run, with digests that are blind to comments, docstrings and formatting."""

import ast
import dis
import hashlib
import importlib.util
import inspect
import re
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Iterable
from functools import lru_cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from openwater.building import locate, targets
from openwater.own_modules import allow_import

LIBRARIES = {"openwater", "torch", "torchvision", "timm", "albumentations", "lightning"}
MAIN = "__main__"  # a notebook's cells, or the running script
QUOTES, HIDDEN_QUOTES = "'\"", "\0\1"  # `ast.unparse` writes no control character of its own

_imported_as: dict[str, tuple[ModuleSpec | None, str]] = {}  # a module's import, and its digest at the time


def users_sources(config: dict[str, Any]) -> dict[str, bytes]:
    """Module → source, for the user's own parts and whatever of theirs those import."""
    names = [node["_target_"] for node in targets(config) if locate(node["_target_"])]
    own = {name.rpartition(".")[0] for name in names if _package(name) not in LIBRARIES} - {MAIN}
    packages, sources = {_package(module) for module in own}, {}

    def is_own(module: str) -> bool:
        return _package(module) in packages or not _is_installed(_package(module))

    if in_main := sorted({name for name in names if name.rpartition(".")[0] == MAIN}):
        sources[MAIN] = _definitions_in_main(map(locate, in_main))
        own |= set(filter(is_own, _imports(sources[MAIN], "")))
    files = {module: file.read_bytes() for module, file in _with_imports(own, is_own).items()}
    _forget_if_edited(files)
    return sources | files


def digests(sources: dict[str, bytes]) -> dict[str, str]:
    return {module: _digest(source) for module, source in sorted(sources.items())}


def digests_under_python_312(sources: dict[str, bytes]) -> dict[str, str]:
    """As in the ids that 0.1.0 gave under those releases of 3.12 and 3.13 that wrote f'{sizes['n']}'."""
    return {module: _digest(source, reuses_quotes=True) for module, source in sorted(sources.items())}


def _forget_if_edited(sources: dict[str, bytes]) -> None:
    """A notebook would otherwise go on running a module as it was, under the digest of its edited file."""
    is_stale = False
    for module, digest in digests(sources).items():
        if spec := getattr(sys.modules.get(module), "__spec__", None):
            seen_spec, seen_digest = _imported_as.get(module, (None, digest))
            is_stale |= seen_spec is spec and seen_digest != digest
            _imported_as[module] = spec, digest
    if is_stale:
        for module in [module for module in sources if sys.modules.pop(module, None)]:
            _imported_as[module] = importlib.import_module(module).__spec__, _digest(sources[module])


def _definitions_in_main(parts: Iterable[Any]) -> bytes:
    """As one source: these classes and functions, and all else of `__main__` that they use."""
    statements: list[str] = []
    seen: set[int] = set()

    def add(name: str, value: Any) -> None:
        if isinstance(value, staticmethod | classmethod | property):
            value = value.fget if isinstance(value, property) else value.__func__
        value = inspect.unwrap(value) if inspect.isfunction(value) else value
        is_code = inspect.isclass(value) or inspect.isfunction(value)
        if inspect.ismodule(value):
            statements.append(f"import {value.__name__}")
        elif not is_code:
            shown = sorted(map(repr, value)) if isinstance(value, set) else value
            text = re.sub(r" at 0x\w+", "", repr(shown))
            statements.append(f"values[{name!r}] = {text!r}")
        elif value.__module__ != MAIN:
            statements.append(
                f"import {value.__module__ or 'builtins'}; values[{name!r}] = {value.__name__!r}"
            )
        elif id(value) not in seen:
            seen.add(id(value))
            if inspect.isfunction(value):
                statements.append(_function_source(value))
            for key, member in _members(value).items():
                add(f"{value.__name__}.{key}", member)

    for part in parts:
        add(part.__name__, part)
    return "\n".join(statements).encode()


def _members(code: Any) -> dict[str, Any]:
    if inspect.isclass(code):
        own = {key: member for key, member in vars(code).items() if callable(member) or key[:2] != "__"}
        for made_by_python in ("_abc_impl", "__annotate_func__"):
            own.pop(made_by_python, None)
        return {f"base{number}": base for number, base in enumerate(code.__bases__)} | own
    used = [one.argval for one in _instructions(code.__code__) if one.opname == "LOAD_GLOBAL"]
    members = {name: code.__globals__[name] for name in used if name in code.__globals__}
    closure = inspect.getclosurevars(code).nonlocals
    return members | dict(closure) | {"defaults": (code.__defaults__, code.__kwdefaults__)}


def _function_source(function: FunctionType) -> str:
    try:
        return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
    except (OSError, SyntaxError):  # the plain prompt keeps no source, and a lambda's is part of a line
        instructions = _instructions(function.__code__)
        listed = [(one.opname, one.argrepr) for one in instructions if not inspect.iscode(one.argval)]
        return f"values[{function.__name__!r}] = {listed!r}"


def _instructions(code: CodeType) -> list[dis.Instruction]:
    inner = (constant for constant in code.co_consts if inspect.iscode(constant))
    return [*dis.get_instructions(code), *(one for constant in inner for one in _instructions(constant))]


def _package(module: str) -> str:
    return module.partition(".")[0]


def _is_installed(package: str) -> bool:
    if package in LIBRARIES or package in sys.stdlib_module_names or package == MAIN:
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


def imports_within_functions(source: bytes) -> set[str]:
    functions = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    return {name for function in functions for name in _imports(ast.unparse(function).encode(), "package")}


class _DropDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


class _HideQuotesInFields(ast.NodeTransformer):
    """So that `ast.unparse` chooses an f-string's quotes without regard to those between its braces."""

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.FormattedValue:
        self.generic_visit(node)
        in_braces = ast.unparse(ast.FormattedValue(node.value, conversion=-1))
        node.value = ast.Name(in_braces[1:-1].translate(str.maketrans(QUOTES, HIDDEN_QUOTES)))
        return node


@lru_cache(maxsize=256)
def _digest(source: bytes, reuses_quotes: bool = False) -> str:
    tree = _DropDocstrings().visit(ast.parse(source))
    if reuses_quotes:
        tree = _HideQuotesInFields().visit(tree)
    text = ast.unparse(tree).translate(str.maketrans(HIDDEN_QUOTES, QUOTES))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
