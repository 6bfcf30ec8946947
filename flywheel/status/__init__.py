"""What a workspace holds, and how its flows last ran."""
