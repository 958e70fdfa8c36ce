"""The mass screening system (figure 3b): the atlas, reduced by PCA, into boosted SVMs for each disease."""

from dataclasses import dataclass

import numpy as np

from models.arrays import Floats

DISEASES = ("DR", "AMD", "CRVO", "BRVO", "CSCR", "MH", "EMM", "RT")


@dataclass(frozen=True)
class AdaBoostSvm:
    """Every machine has an RBF kernel of the same width on the same points, so the kernel is computed once."""

    mean: Floats
    components: Floats
    """PCA's axes, scaled so that the kernel is exp(-distance squared)."""
    points: Floats
    coefficients: Floats
    """Diseases x rounds x points."""
    intercepts: Floats
    votes: Floats
    """Diseases x rounds: each machine's say, which sums to 1, or to 0 for a disease with no cases."""

    def reduce(self, counts: Floats) -> Floats:
        """The paper's discrimination feature vectors."""
        return (np.log1p(counts) - self.mean) @ self.components.T

    def margins(self, counts: Floats, boosted: bool = True) -> Floats:
        """Photos x diseases, from -1 to 1. The first round alone is the plain SVM."""
        reduced = self.reduce(counts)
        squared = (reduced**2).sum(1)[:, None] - 2 * reduced @ self.points.T + (self.points**2).sum(1)
        opinions = np.tanh(np.tensordot(np.exp(-squared), self.coefficients, (1, 2)) + self.intercepts)
        return np.asarray((opinions * self.votes).sum(2) if boosted else opinions[..., 0])
