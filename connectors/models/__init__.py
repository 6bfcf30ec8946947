"""Model providers that sets are replayed against."""
