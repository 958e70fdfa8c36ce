"""Logistic regression with missing labels, held near a starting point. scikit-learn's has neither."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from models.arrays import Floats
from models.linear import linear


def fit(inputs: Floats, truth: Floats, start: Floats, stiffness: float, non_negative: bool = False) -> Floats:
    """A row of weights and a bias for each column of `truth`, which is NaN where it is unknown."""
    mean = inputs.mean(0)
    # One scale for all inputs: standardising each would magnify the channels that hold only rounding noise.
    spread = max(float(np.sqrt(inputs.var(0).mean())), 1e-6)
    design = np.column_stack([(inputs - mean) / spread, np.ones(len(inputs))])
    base = linear(start, inputs)
    known, wanted = ~np.isnan(truth), np.nan_to_num(truth)
    penalty = np.append(np.full(inputs.shape[1], stiffness), 0.5)

    def loss(flat: Floats) -> tuple[float, Floats]:
        change = flat.reshape(start.shape)
        logits = base + design @ change.T
        value = (known * (np.logaddexp(0, logits) - wanted * logits)).sum() + (penalty * change**2).sum() / 2
        return float(value), ((known * (expit(logits) - wanted)).T @ design + penalty * change).ravel()

    floors = np.column_stack([-start[:, :-1] * spread, np.full(len(start), -np.inf)]).ravel()
    bounds = [(floor, np.inf) for floor in floors] if non_negative else None
    found = minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 150})
    change = found.x.reshape(start.shape)
    slopes = change[:, :-1] / spread
    return np.asarray(start + np.column_stack([slopes, change[:, -1] - slopes @ mean]), np.float32)


def losses(logits: Floats, truth: Floats) -> Floats:
    """Each label's log loss; 0 where it is unknown."""
    return np.nan_to_num(np.logaddexp(0, logits) - truth * logits)
