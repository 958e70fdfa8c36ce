"""The clinic's rules."""
