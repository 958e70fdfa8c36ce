"""Names for the array types that the models pass around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]
"""An 8-bit image, rows x columns for grey or rows x columns x 3 for RGB (OpenCV's stubs hide the dtype)."""

Floats = NDArray[np.floating[Any]]
