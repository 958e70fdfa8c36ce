"""Which model a picture is for. Each model then judges for itself whether the picture is good enough."""

from typing import Literal

import numpy as np

from models.arrays import Pixels

COLOURED = 24  # spread between a pixel's channels; JPEG moves grey by less
TINTED = 4  # a photo through a cataract can be close to grey


def is_colour(frame: Pixels, spread: int = COLOURED) -> bool:
    """Scan lines, logos and coloured lettering leave a B-scan grey."""
    if frame.ndim == 2:
        return False
    step = max(min(frame.shape[:2]) // 48, 1)
    return bool((np.ptp(frame[::step, ::step], axis=2) > spread).mean() > 0.2)


def photo_field(frame: Pixels) -> Literal["fundus", "uwf"] | None:
    """The field of a colour photo of the retina; None for B-scans and for everything else."""
    if not is_colour(frame, TINTED):
        return None
    from models.iedss.gate import field  # imported late to keep OCT's start-up short

    return field(frame)
