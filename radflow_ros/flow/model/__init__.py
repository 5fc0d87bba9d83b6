"""The exported network: its file, and running it in ONNX Runtime."""
