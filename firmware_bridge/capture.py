"""What a camera took, whatever file or route brought it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray


@dataclass(frozen=True)
class Capture:
    """One photo, one B-scan or one volume, of one eye."""

    frames: Sequence[NDArray[Any]]
    """Upright 8-bit pixels: rows x columns for grey, rows x columns x 3 for RGB."""
    series: int = 0
    """Position among the captures of its file."""
    eye: Literal["R", "L"] | None = None
    modality: Literal["oct", "uwf", "fundus"] | None = None
    """Only when the file itself says so. The gate decides otherwise."""
    spacing: tuple[float, float] | None = None
    """Millimetres between rows and between columns."""
    reduction: float = 1.0
    """Pixels of the file for each pixel of `frames`, when a large photo was decoded at reduced size."""
    patient_id: str | None = None
    instance: str | None = None
    """For DICOM, a digest that is the same in whichever file, and by whichever route, this scan comes."""
