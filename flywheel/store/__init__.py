"""The DuckDB store. It holds scrubbed data only."""
