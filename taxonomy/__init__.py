"""Data: error classes, annotator guidelines and scoring contracts."""
