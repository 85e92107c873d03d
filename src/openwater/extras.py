"""Libraries that only some users install."""

import importlib
from typing import Any

from openwater.errors import OpenwaterError

EXTRAS = {
    "onnx": "export",
    "onnxruntime": "export",
    "onnxscript": "export",
    "openvino": "openvino",
    "nncf": "openvino",
    "optuna": "optuna",
    "tensorboard": "tensorboard",
    "transformers": "rtdetr",
}


def require(module: str) -> Any:
    library = module.partition(".")[0]
    try:
        importlib.import_module(library)
        return importlib.import_module(module)
    except ImportError as error:
        raise OpenwaterError(
            f"This needs {library} ({error}). Run: pip install 'openwater[{EXTRAS[library]}]'"
        ) from error
