"""Pre-labels and clusters."""
