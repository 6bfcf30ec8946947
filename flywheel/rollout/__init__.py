"""Two versions in live traffic side by side, and the alerts about them."""
