"""Everything that the networks measure in a photo, as one vector. The heads decide on this alone."""

from dataclasses import dataclass

import numpy as np

from models.arrays import Floats
from models.iedss.cafpn import TYPES
from models.iedss.lesion_atlas import SCORE_STEPS
from models.iedss.regions import REGIONS

EMBEDDING = 512
SIZES = {
    "image": EMBEDDING,  # the preliminary screen, on the posterior pole
    "periphery": EMBEDDING,  # the same network on the whole of an ultra-wide photo; otherwise 0
    "disc": EMBEDDING,  # the second ResNeXt, on each close-up
    "macula": EMBEDDING,
    "suspects": EMBEDDING,
    "atlas": (len(REGIONS) - 1) * len(TYPES),
    "burden": len(TYPES) * (len(SCORE_STEPS) + 2),
    "cup_to_disc": 1,
    "macular_blood": 1,
    "detail": 1,
    "located": 1,
    "wide": 1,
}
_ENDS = dict(zip(SIZES, np.cumsum(list(SIZES.values())).tolist(), strict=True))


@dataclass(frozen=True)
class Features:
    """One photo's vector, or a row for each of many."""

    values: Floats

    @classmethod
    def of(cls, **parts: Floats | float) -> "Features":
        """What is not given is zero."""
        features = cls(np.zeros(sum(SIZES.values()), np.float32))
        for name, part in parts.items():
            features[name][:] = np.ravel(part)
        return features

    def __getitem__(self, name: str) -> Floats:
        return self.values[..., _ENDS[name] - SIZES[name] : _ENDS[name]]
