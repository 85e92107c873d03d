"""Weights give their results only through the code that trained them, and a user's own code gets edited."""

import importlib.util
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from openwater.building import named_modules
from openwater.errors import OpenwaterError
from openwater.own_code import LIBRARIES, MAIN, digests, imports_within_functions, users_sources

STORED_PARTS = "parts"  # the folder in which a run keeps its copy
STORED_CODE, EDITED_CODE = "stored_code", "edited_code"  # what `trust=` may list beside modules


@contextmanager
def code_as_trained(
    parts: dict[str, Any], trained: Mapping[str, str], file: Path, trust: Collection[str]
) -> Iterator[None]:
    """For building `parts` of the model in `file`, whose card has the digests `trained`.

    The run's copy is used only when asked for: whoever trusts a module has read their own, not that one.
    """
    trusted = [trust] if isinstance(trust, str) else trust
    own = {module for module in named_modules(parts) if module.partition(".")[0] not in LIBRARIES}
    copies = {copy.stem: copy for copy in (file.parent / STORED_PARTS).glob("*.py")} if own else {}
    if own and STORED_CODE in trusted:
        if MAIN in own or not own <= copies.keys():
            raise OpenwaterError(
                f"{file.parent / STORED_PARTS} has no copy of {', '.join(sorted(own))} to run."
            )
        with _importing_copies(copies):
            yield
        return
    if own and EDITED_CODE not in trusted:
        # A digest can differ between versions of Python, so the copy's own is preferred.
        then = {**trained, **digests({module: copy.read_bytes() for module, copy in copies.items()})}
        now = digests(users_sources(parts))
        if changed := [module for module in now if then.get(module, now[module]) != now[module]]:
            raise OpenwaterError(_explain(changed, file, sorted(own), can_use_copy=bool(copies)))
    yield


def _explain(changed: Sequence[str], file: Path, named: Sequence[str], can_use_copy: bool) -> str:
    what = ", ".join("a part defined in this notebook or script" if one == MAIN else one for one in changed)
    message = f"Your code has changed since {file} was trained, so it could give other results: {what}."
    if can_use_copy and MAIN not in named:
        listed = ",".join([*named, STORED_CODE])
        message += f" To run the copy in {file.parent / STORED_PARTS}, use trust=[{listed}]."
    return f"{message} To run the edited code all the same, use trust=[{','.join([*named, EDITED_CODE])}]."


class _CopyFinder:
    def __init__(self, copies: Mapping[str, Path]) -> None:
        self.copies = copies
        self.packages = {name.rsplit(".", up)[0] for name in copies for up in range(1, name.count(".") + 1)}

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        locations: list[str] | None = [] if name in self.packages else None
        if name in self.copies:
            return importlib.util.spec_from_file_location(
                name, self.copies[name], submodule_search_locations=locations
            )
        return ModuleSpec(name, None, is_package=True) if name in self.packages else None


@contextmanager
def _importing_copies(copies: Mapping[str, Path]) -> Iterator[None]:
    """Today's modules of the same names come back afterwards. What was built keeps the copies' code."""
    if late := [
        name for name, copy in copies.items() if imports_within_functions(copy.read_bytes()) & copies.keys()
    ]:
        raise OpenwaterError(
            f"The stored {late[0]} imports your other modules inside a function, where it would get today's. "
            f"Run this from {copies[late[0]].parent} instead, without {STORED_CODE}."
        )
    finder = _CopyFinder({name: copy for name, copy in copies.items() if name != MAIN})
    names = {*finder.copies, *finder.packages}
    todays = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in names:
            sys.modules.pop(name, None)
        sys.modules.update(todays)
