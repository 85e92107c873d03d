"""From a detector to an ONNX graph."""

from typing import Any

import torch
from torch.export import Dim

from openwater.errors import OpenwaterError
from openwater.extras import require
from openwater.inference.export.quiet import quietly
from openwater.inference.export_card import INPUT, OUTPUTS
from openwater.models.contract import COARSEST_STRIDE
from openwater.models.deployed import Network

OPSET = 18  # DySample needs 16, and TensorRT has computed GridSample wrongly at 20


def to_onnx(network: Network, input_size: tuple[int, int] | None) -> Any:
    """A `ModelProto` for one image of `input_size` (width, height) or, without it, for any shape."""
    if obstacle := network.detector.head.export_obstacle:
        raise OpenwaterError(f"This model cannot be exported: {obstacle}. Use its weights as they are.")
    for library in ("onnx", "onnxscript"):
        require(library)
    if input_size:
        shape, free = (1, input_size[1], input_size[0], 3), None
    else:  # sizes that differ from each other and from 1, so that the tracer takes none for a constant
        shape = (2, 7 * COARSEST_STRIDE, 11 * COARSEST_STRIDE, 3)
        free = [{0: Dim("batch"), 1: COARSEST_STRIDE * Dim("rows"), 2: COARSEST_STRIDE * Dim("columns")}]
    example = (torch.zeros(shape, dtype=torch.uint8),)
    try:
        with quietly():
            program = torch.onnx.export(
                network,
                example,
                input_names=[INPUT],
                output_names=OUTPUTS,
                dynamic_shapes=free,
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        advice = "" if input_size else " If a part needs a fixed input, add frame_size=WIDTHxHEIGHT."
        raise OpenwaterError(f"This model cannot be exported: {cause}{advice}") from error
    assert program
    model = program.model_proto
    graph = model.graph
    for entry in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        entry.ClearField("metadata_props")  # stack traces, with the paths of whoever exported it
    return model
