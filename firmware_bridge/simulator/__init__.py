"""A camera that speaks all three routes, for the demo, tests and field checks."""
