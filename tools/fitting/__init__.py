"""Heads, calibration, thresholds and evidence, fitted on embeddings without PyTorch."""
