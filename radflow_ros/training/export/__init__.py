"""Trained weights to ONNX."""
