"""OpenTelemetry's logs API under whichever name the installed version has. The old names warn since 1.46."""

try:
    from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
except ImportError:
    from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
try:
    from opentelemetry.logs import get_logger_provider
except ImportError:
    from opentelemetry._logs import get_logger_provider

__all__ = ["encode_logs", "get_logger_provider"]
