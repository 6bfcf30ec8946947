"""Removing people, conversations and old data from everything that a workspace holds."""
