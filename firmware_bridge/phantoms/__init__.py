"""Drawn retinas for demos and plumbing tests. They say nothing about accuracy."""
