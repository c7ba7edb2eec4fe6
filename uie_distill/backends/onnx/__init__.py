"""Writing ONNX graphs, and running them on ONNX Runtime."""
