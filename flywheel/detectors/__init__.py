"""Detectors: from conversations to findings and signals. Nothing here reads the store or a label."""
