"""The part that runs inside an agent. It imports only the standard library and OpenTelemetry.

The application's threads put ended spans in `holding`. One background thread works out whose they are (`owners`) and
what they show (`evidence`), and samples them (`turns`). Another posts what is kept (`sender`).
"""
