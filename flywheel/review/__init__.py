"""Draws and review in Argilla."""
