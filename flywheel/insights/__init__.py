"""The figures behind the dashboard, from a copy in memory that follows the store."""
