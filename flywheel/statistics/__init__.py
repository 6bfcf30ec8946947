"""The error rate and its target."""
