"""The ways in which a camera reaches the spool."""
