# An OpenTelemetry Collector for a machine that runs agents. It passes their traces and logs on to Flywheel:
#   FLYWHEEL_ENDPOINT=https://traces.example.com FLYWHEEL_TOKEN=... otelcol-contrib --config collector.yaml
# Add no sampling here. Flywheel weighs each step by its chance of being kept, and keeps every fault.

# What it passes on carries the token, and so can erase. Senders must therefore show the token too.
extensions:
  bearertokenauth:
    token: ${env:FLYWHEEL_TOKEN}

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
        max_recv_msg_size_mib: 20
        auth: {authenticator: bearertokenauth}
      http:
        endpoint: 127.0.0.1:4318
        auth: {authenticator: bearertokenauth}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024

exporters:
  otlp_http/flywheel:
    endpoint: ${env:FLYWHEEL_ENDPOINT}
    headers:
      authorization: Bearer ${env:FLYWHEEL_TOKEN}
    compression: zstd
    retry_on_failure:
      max_elapsed_time: 0s # for as long as the receiver is down, or its spool is full
    # In memory, since a queue on disk would hold raw traces unencrypted.
    sending_queue:
      sizer: bytes
      queue_size: 268435456
      # In bytes, since one span can hold a whole conversation. The receiver takes 32 MB a request.
      batch:
        sizer: bytes
        flush_timeout: 1s
        min_size: 1048576
        max_size: 25165824

service:
  extensions: [bearertokenauth]
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/flywheel]
    # Some instrumentation puts the messages in logs.
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/flywheel]
