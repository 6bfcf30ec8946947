from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from flywheel.core.section import Section

Rate = Annotated[float, Field(gt=0, le=1)]


class IntakeSettings(Section):
    """Receiving, sampling and storing traffic."""

    host: str = "127.0.0.1"
    """The address that the receiver listens on. Off loopback, it needs a bearer token in FLYWHEEL_TOKEN."""
    port: int = Field(default=4318, ge=0, le=65535)
    """The OTLP/HTTP port, 0 for any free one."""
    grpc: bool = True
    """Whether to listen for OTLP/gRPC too."""
    grpc_port: int = Field(default=4317, ge=0, le=65535)
    """The OTLP/gRPC port, 0 for any free one."""
    consent: Literal["opt-out", "opt-in"] = "opt-out"
    """With "opt-out", a conversation is kept unless a span refuses consent. With "opt-in", only if one gives it."""
    sample_rate: Rate = 1.0
    """The share of conversations to keep from senders that do not use Flywheel's SDK. Faults are always kept."""
    tool_rates: dict[str, Rate] = Field(default={}, examples=[{"refund_order": 1.0}])
    """Other rates for the traces that call these tools."""
    upstream_ratio: Rate = 1.0
    """The share of traces that senders keep, if their sampler writes no tracestate, like Python's TraceIdRatioBased."""
    tools_file: Path | None = Field(default=None, examples=["tools.json"])
    """Tool schemas, in OpenAI or MCP form, for steps that lack them. A relative path starts at the workspace."""
    idle_seconds: float = Field(default=300, ge=0)
    """How long a conversation must be silent before it is scrubbed and stored."""
    late_seconds: float = Field(default=86400, ge=0)
    """How long a stored conversation's spans stay in the spool, encrypted, so that late ones can join them."""
    spool_megabytes: float = Field(default=1024, gt=0)
    """The spool's size on disk at which the receiver asks senders to try again later."""
    max_body_megabytes: float = Field(default=32, gt=0, le=1024)
    """The largest request, after decompression."""
    max_spans_per_trace: int = Field(default=20_000, gt=0)
    """The most spans of one trace that may wait in the spool."""
