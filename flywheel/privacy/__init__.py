"""What is scrubbed, and how long data is kept."""
