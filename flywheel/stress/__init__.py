"""Synthetic variants of cases, whose right answer is known by construction."""
