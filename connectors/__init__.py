"""The outside world: span dialects, file formats, Argilla, model providers and alerts."""
