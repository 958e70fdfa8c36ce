"""A week of visits through a real station and centre under faults, and the reconciliation after it."""
