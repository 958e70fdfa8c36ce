"""Train the photo cascade."""

from tools.training.iedss.build import train

__all__ = ["train"]
