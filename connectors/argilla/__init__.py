"""Review in Argilla: the workspace's own server, or the one that ARGILLA_API_URL names."""

from .reviewer import ArgillaReviewer

__all__ = ["ArgillaReviewer"]
