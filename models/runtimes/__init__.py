"""Run a bundle's graphs on the fastest backend that answers them correctly."""
