"""Sets, candidates and the gate."""
