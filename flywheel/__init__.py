"""Flywheel: how often an agent calls tools wrongly, in which ways, and whether the next model is worse."""

from typing import TYPE_CHECKING

__all__ = [
    "Instrumentation",
    "ModelCall",
    "ToolError",
    "context",
    "feedback",
    "instrument",
    "model_call",
    "prompt",
    "tool",
    "turns",
]

if TYPE_CHECKING:
    from flywheel.sdk.instrumentation import context, feedback, instrument
    from flywheel.sdk.lifecycle import Instrumentation
    from flywheel.sdk.recording import ModelCall, model_call, tool
    from flywheel.sdk.replay import ToolError, prompt, turns
else:

    def __getattr__(name: str) -> object:
        # The command line imports this package too, and should not wait for OpenTelemetry.
        if name not in __all__:
            raise AttributeError(f"module 'flywheel' has no attribute {name!r}")
        from flywheel.sdk import instrumentation, recording, replay

        globals()[name] = (
            getattr(instrumentation, name, None) or getattr(recording, name, None) or getattr(replay, name)
        )
        return globals()[name]
