"""Everything that may leave the device (data rule 3)."""
