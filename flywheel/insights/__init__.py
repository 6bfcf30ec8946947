"""What the dashboard shows about live traffic, kept in memory so that pages answer at once."""
