"""Comparing the calls that a model made with those that were expected."""
