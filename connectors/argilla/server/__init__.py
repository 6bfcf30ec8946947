"""What runs in the Argilla server's own environment, where Flywheel is not installed."""
