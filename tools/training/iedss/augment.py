"""Vary a view as other cameras, eyes and technicians would."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from models.arrays import Floats, Pixels
from models.iedss.view import FLAT, network_input
from models.reading import Point


def placement(centre: Point, side: int, scale: float, degrees: float, random: np.random.Generator) -> Floats:
    """The matrix that puts `centre` in the middle of a square, with a random tilt, mirroring and aspect."""
    angle = np.radians(random.uniform(-degrees, degrees))
    stretch = np.exp(random.uniform(-0.08, 0.08) * np.array([1, -1])) * random.choice([-1, 1], 2)
    if random.random() < 0.15:  # some exports are squashed square, and an oval disc must not come to mean disease
        stretch *= (0.85, 1.25)
    linear = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * stretch
    return np.column_stack([linear, side / 2 - linear @ np.array(centre)])


def warp(image: Pixels, matrix: Floats, side: int, outside: int = FLAT) -> Pixels:
    return cv2.warpAffine(image, matrix, (side, side), flags=cv2.INTER_LINEAR, borderValue=(outside,) * 4)


def recolour(view: Pixels, random: np.random.Generator, strength: float = 1.0) -> Floats:
    """The network's input, with another camera's contrast, balance of red and green, sharpness and noise."""
    if random.random() < 0.5:
        blurred = cv2.GaussianBlur(view, (0, 0), random.uniform(0.6, 1.2) * strength)
        sharpness = random.uniform(0, 2)
        view = cv2.addWeighted(view, sharpness, blurred, 1 - sharpness, 0)
    planes: Floats = network_input(view)[0]
    gains = np.exp(strength * (random.uniform(-0.25, 0.25) + random.uniform(-0.2, 0.2, 2)))
    planes *= gains[:, None, None].astype(np.float32)
    if random.random() < 0.4:
        planes += random.standard_normal(planes.shape, np.float32) * (planes != 0) * random.uniform(0, 0.15 * strength)
    return planes


def batch(inputs: Sequence[Floats], device: torch.device) -> Tensor:
    return torch.from_numpy(np.stack(inputs)).to(device, memory_format=torch.channels_last)
