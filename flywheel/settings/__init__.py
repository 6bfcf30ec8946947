"""flywheel.toml and its sections. An engine's own section lives with the engine."""
