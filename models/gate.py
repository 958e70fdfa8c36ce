"""Which model a picture is for. Each model then judges for itself whether the picture is good enough."""

from typing import Literal

import numpy as np

from models.arrays import Pixels

COLOURED = 24  # spread between a pixel's channels; JPEG moves grey by less


def is_colour(frame: Pixels) -> bool:
    """Scan lines, logos and coloured lettering leave a B-scan grey."""
    if frame.ndim == 2:
        return False
    step = max(min(frame.shape[:2]) // 48, 1)
    return bool((np.ptp(frame[::step, ::step], axis=2) > COLOURED).mean() > 0.2)


def photo_field(frame: Pixels) -> Literal["fundus", "uwf"] | None:
    """The field of a colour photo of the retina; None for B-scans and for everything else."""
    if frame.ndim == 2 or not np.ptp(frame[::16, ::16], axis=2).any():
        return None
    from models.iedss.gate import field  # imported late to keep OCT's start-up short

    return field(frame)
