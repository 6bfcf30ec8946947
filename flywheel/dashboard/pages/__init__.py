"""Each module gathers what one page shows."""
