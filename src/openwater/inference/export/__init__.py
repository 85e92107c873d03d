"""Writing ONNX and OpenVINO models, and checking them against their original."""
