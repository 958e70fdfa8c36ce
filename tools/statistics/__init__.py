"""The two papers' statistics, on plain arrays."""
