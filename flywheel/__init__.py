"""Flywheel: how often an agent calls tools wrongly, in which ways, and whether the next model is worse."""
