"""Code and terminal cases, which run in bubblewrap."""
