"""Where a class's evidence lies: LayerCAM at norm1 of the last block, 8x14 as in the paper."""

import cv2
import numpy as np

from models.arrays import Floats
from models.oct.preprocess import HEIGHT, WIDTH, BScan, middle_rows
from models.oct.swin import STRIDE, Features
from models.runtimes.runtime import Runtime


def graph_name(height: int) -> str:
    return f"oct/layercam_{height}.onnx"


def direction(head: Floats, index: int) -> Floats:
    """What sets a class apart from NORMAL, the head's first row, at the steady length that INT8 needs."""
    vector = head[index] - head[0]
    return np.asarray(vector / np.linalg.norm(vector), np.float32)


def heat_map(runtime: Runtime, scan: BScan, features: Features, towards: Floats) -> Floats:
    """The map in [0, 1] on the 256x448 canvas. Rows outside the band are padding, and cold."""
    height = len(scan.band)
    cells = runtime.graph(graph_name(height))({"tokens": features.tokens, "direction": towards})["heat"]
    cells = (cells - cells.min()) / max(float(np.ptp(cells)), 1e-12)
    canvas = np.zeros((HEIGHT, WIDTH), np.float32)
    middle_rows(canvas, height)[:] = cv2.resize(cells, None, fx=STRIDE, fy=STRIDE)
    return canvas


def points_outside(heat: Floats, scan: BScan) -> bool:
    """Whether nothing hot lies within a token's width of the retina."""
    strips = scan.tissue.shape[1]
    near = cv2.dilate(scan.tissue, np.ones((STRIDE + 1, STRIDE * strips // WIDTH + 1), np.uint8))
    return not (cv2.resize(heat, (strips, HEIGHT))[near > 0] > 0.5).any()
