"""Spreading scrubbing, embedding and replay over many machines."""
