"""What Heidelberg's raw formats share."""

from importlib.util import find_spec

import numpy as np

from firmware_bridge.errors import UnreadableError
from firmware_bridge.formats.levels import Frame

CIRCLE = 2
"""The scan pattern of a ring around the disc."""


def require_eyepy(form: str) -> None:
    if find_spec("eyepy") is None:
        raise UnreadableError(
            f"Heidelberg {form} files need an extra. In the project's folder, run pip install '.[heidelberg]'. "
            "Or export DICOM or XML."
        )


def displayed(intensity: Frame, unscanned: float) -> Frame:
    """Linear intensity on the log scale that HEYEX shows and exports, which is what the models learned.

    Values from `unscanned` up mark what lies outside the scan. The constants are eyepy's.
    """
    measured = np.where(intensity < unscanned, intensity, 0).clip(0, 1)
    return np.asarray(np.rint(((np.log(measured + 2.44e-4) + 8.3) / 8.285).clip(0, 1) * 255), np.uint8)
