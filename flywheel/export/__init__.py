"""Taking data out: steps as JSON, and the SQL views."""
