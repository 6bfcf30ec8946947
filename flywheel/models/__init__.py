"""Local ONNX encoders, and the client for language models."""
