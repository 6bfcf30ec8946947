"""The part that runs inside an agent. It imports only the standard library and OpenTelemetry.

The application's threads only put spans in the `inbox`. One background thread gathers each trace (`trace_buffer`),
works out whose it is (`owners`) and what it shows (`evidence`), and samples it (`turns`). Another posts what is kept
(`sender`). `lifecycle` starts these in each process, and has them send before it ends.
"""
