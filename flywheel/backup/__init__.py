"""Backing a workspace up, and restoring it."""
