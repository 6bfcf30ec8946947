"""`flywheel demo`: a simulated support agent, its candidates and its reviewers, around the real pipeline."""
