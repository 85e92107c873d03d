"""Importing the user's own modules, and nothing else that happens to lie beside them.

A folder on `sys.path` would answer for every optional import of every library, so that a `dill.py` in a
stranger's run folder would run. Here a folder answers only for the modules that a config or `trust=` names,
and for what those import.

The state is kept in `sys.path`, as entries that are no real folders, because that is what multiprocessing
hands to a child before it unpickles anything. `FOLDER/<openwater>` says that modules may be looked for in
FOLDER, and `FOLDER/<openwater>NAME` that NAME is one of the user's.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType, ModuleType

from openwater.environment import with_variables

MARK = f"{os.sep}<openwater>"
SAFE_PATH = "PYTHONSAFEPATH"


@contextmanager
def own_modules_in(folders: Iterable[os.PathLike[str]]) -> Iterator[None]:
    """Within this, modules given to `allow_import` are found in these folders, in child processes too."""
    outer = set(sys.path)
    sys.path += [entry for folder in folders if (entry := f"{os.fspath(folder)}{MARK}") not in outer]
    try:
        # Or each new interpreter would start with the current folder on its path.
        with with_variables({SAFE_PATH: "1"}):
            yield
    finally:
        sys.path[:] = [entry for entry in sys.path if entry in outer or MARK not in str(entry)]


def allow_import(module: str) -> None:
    """Lets a module that the user has named be imported from their folders, unless it is installed."""
    package = module.partition(".")[0]
    if not package or package in _own_packages():
        return
    for folder, name in _entries():
        if not name and PathFinder.find_spec(package, [folder]):
            others = (finder for finder in sys.meta_path if finder is not OwnModuleFinder)
            if not any(finder.find_spec(package, None) for finder in others):
                sys.path.append(f"{folder}{MARK}{package}")
            return


class OwnModuleFinder:
    """Last in `sys.meta_path`. It finds nothing outside `own_modules_in`."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is not None:  # a package finds its own submodules
            return None
        if _importing_package() in _own_packages():
            allow_import(name)
        folder = _own_packages().get(name)
        return None if folder is None else PathFinder.find_spec(name, [folder])


def _entries() -> list[tuple[str, str]]:
    split = (str(entry).rpartition(MARK) for entry in sys.path)
    return [(folder, name) for folder, mark, name in split if mark]


def _own_packages() -> dict[str, str]:
    return {name: folder for folder, name in _entries() if name}


def _importing_package() -> str | None:
    """That of the code whose `import` is being served."""
    frame: FrameType | None = sys._getframe()
    while frame:
        module = str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if module != __name__ and package != "importlib":
            return package
        frame = frame.f_back
    return None
