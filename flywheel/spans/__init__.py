"""From OpenTelemetry spans and logs to steps."""
