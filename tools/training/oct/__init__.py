"""Training and export of the OCT model."""
