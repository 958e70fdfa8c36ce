"""The arithmetic of a linear head. SciPy has it too, but takes a tenth of a second to import."""

import numpy as np

from models.arrays import Floats


def linear(head: Floats, inputs: Floats) -> Floats:
    """Each row of `head` holds its weights, then its bias."""
    return np.asarray(inputs @ head[..., :-1].T + head[..., -1])


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))
