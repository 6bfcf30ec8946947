from tests.argilla_server import argilla  # noqa: F401
