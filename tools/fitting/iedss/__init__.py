"""Fit the photo heads, thresholds and evidence on features, with no PyTorch."""

from tools.fitting.iedss.part import fit, refit

__all__ = ["fit", "refit"]
