"""Local encoders, which run as int8 ONNX: the name model and the embedder."""
