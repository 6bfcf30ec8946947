from flywheel.operations.serving import describe_login, serve

__all__ = ["describe_login", "serve"]
