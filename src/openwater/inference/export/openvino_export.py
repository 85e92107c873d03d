"""From an ONNX graph to an OpenVINO model, in floating point or INT8."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from openwater.extras import require
from openwater.inference.export.quiet import quietly
from openwater.inference.runtimes import openvino_core
from openwater.inference.weights import METADATA_KEY

WEIGHTED_LAYERS = ("Convolution", "GroupConvolution", "MatMul")


def from_onnx(graph: Any) -> Any:
    return openvino_core().read_model(graph.SerializeToString())


def save(model: Any, metadata: Mapping[str, str], path: Path, halve_weights: bool = False) -> None:
    for key, value in metadata.items():
        model.set_rt_info(value, [METADATA_KEY, key])
    require("openvino").save_model(model, path, compress_to_fp16=halve_weights)


def quantized(model: Any, images: Sequence[Path], prepare: Callable[[Path], np.ndarray]) -> Any:
    """In INT8, with the ranges that its activations take on `images`, each made an input by `prepare`."""
    with quietly():
        nncf = require("nncf")
        return nncf.quantize(
            model,
            nncf.Dataset(images, prepare),
            subset_size=len(images),
            preset=nncf.QuantizationPreset.MIXED,  # SiLU's outputs are far from symmetric
            ignored_scope=nncf.IgnoredScope(names=_decoding(model), validate=False),
        )


def _decoding(model: Any) -> list[str]:
    """The operations after the last weighted layers. Eight bits cannot hold a coordinate."""
    names: set[str] = set()
    pending = list(model.get_results())
    while pending:
        node = pending.pop()
        if (
            node.get_type_name() not in (*WEIGHTED_LAYERS, "ShapeOf")
            and node.get_friendly_name() not in names
        ):
            names.add(node.get_friendly_name())
            pending += [source.get_node() for source in node.input_values()]
    return sorted(names)
