"""Libraries that only some users install."""

import importlib
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from typing import Any

from openwater.errors import OpenwaterError

EXTRAS = {
    "onnx": "export",
    "onnxruntime": "export",
    "onnxscript": "export",
    "openvino": "openvino",
    "nncf": "openvino",
}


def require(library: str) -> Any:
    try:
        return importlib.import_module(library)
    except ImportError as error:
        raise OpenwaterError(
            f"This needs {library} ({error}). In openwater's folder, run: pip install '.[{EXTRAS[library]}]'"
        ) from error


@contextmanager
def quietly() -> Iterator[None]:
    """Converters report on their own internals. Whether one succeeded is settled by running its result."""
    previous = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(StringIO()),
            redirect_stderr(StringIO()),
        ):
            yield
    finally:
        logging.disable(previous)
