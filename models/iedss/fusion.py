"""Beyond the paper: each stage gives its opinion of each disease, and the opinions are weighed together."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from models.arrays import Floats
from models.codes import PHOTO_CLASSES, QUALIFIERS
from models.iedss import close_ups
from models.iedss.adaboost_svm import DISEASES, AdaBoostSvm
from models.iedss.features import Features
from models.linear import linear

HEADS = "iedss/heads.npz"
GRADES = QUALIFIERS["DR"]
TARGETS = (*PHOTO_CLASSES, *GRADES[1:])
"""Each disease, then whether DR has reached each grade beyond mild."""
LINEAR = ("image", "periphery", *close_ups.NAMES, "burden", "cup_to_disc")
SOURCES = (*LINEAR, "svm", "adaboost")


@dataclass(frozen=True)
class Heads:
    linear: Mapping[str, Floats]
    """For each of `LINEAR`, a row of weights and a bias for each target. Zero where it has no opinion."""
    atlas: AdaBoostSvm
    weights: Floats
    """Targets x (sources, then a bias). Fitted on `val`, so this is also the calibration."""
    centre: Floats
    whitening: Floats
    """With `centre`, turns an embedding's distance from the training photos into a plain length."""

    @classmethod
    def of(cls, arrays: Mapping[str, Any]) -> "Heads":
        atlas = AdaBoostSvm(*(arrays[f"atlas.{field.name}"] for field in fields(AdaBoostSvm)))
        heads = {name: arrays[f"linear.{name}"] for name in LINEAR}
        return cls(heads, atlas, arrays["weights"], arrays["centre"], arrays["whitening"].astype(np.float32))

    def arrays(self) -> dict[str, Any]:
        arrays = {"weights": self.weights, "centre": self.centre, "whitening": self.whitening}
        arrays |= {f"linear.{name}": head for name, head in self.linear.items()}
        arrays |= {f"atlas.{name}": array for name, array in vars(self.atlas).items()}
        return {name: array.astype(np.float16 if name == "whitening" else np.float32) for name, array in arrays.items()}

    def opinions(self, photos: Features) -> Floats:
        """Photos x targets x sources."""
        said = {name: linear(head, photos[name]) for name, head in self.linear.items()}
        said["periphery"] = said["periphery"] * photos["wide"]
        for name in close_ups.NAMES:  # with no disc there are none, and the whole photo's opinion stands in
            said[name] = np.where((photos["located"] > 0) | (said[name] == 0), said[name], said["image"])
        said["cup_to_disc"] = np.where(photos["located"] > 0, said["cup_to_disc"], 0)
        for name in ("svm", "adaboost"):
            said[name] = np.zeros_like(said["image"])
            said[name][:, [TARGETS.index(code) for code in DISEASES]] = self.atlas.margins(
                photos["atlas"], name != "svm"
            )
        return np.stack([said[name] for name in SOURCES], axis=-1)

    def logits(self, photos: Features) -> Floats:
        return np.asarray((self.opinions(photos) * self.weights[:, :-1]).sum(-1) + self.weights[:, -1])

    def distance(self, photos: Features) -> Floats:
        """Mahalanobis distance."""
        return np.asarray(np.linalg.norm((photos["image"] - self.centre) @ self.whitening, axis=-1))
