"""Fine-tune Swin-T on B-scans, with a head for the nine classes and one for wet against dry AMD."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.metrics import f1_score, log_loss
from torch import Tensor, nn
from torch.nn import functional

from models.arrays import Floats, Pixels
from models.codes import NORMAL, OCT_CLASSES
from models.oct.preprocess import BScan, network_input
from tools.dataset import Example
from tools.training import loop
from tools.training.oct.augment import augment
from tools.training.oct.swin import EMBEDDING, BandSwin

BATCH = 20
PEAK_RATE = 2.5e-4
RATE_DECAY_PER_STAGE = 0.75
SMOOTHING = 0.04
WETNESS = {"wet": 1.0, "dry": 0.0}


@dataclass(frozen=True)
class Sample:
    example: Example
    scan: BScan

    @property
    def in_classes(self) -> bool:
        return self.example.labels[0] in OCT_CLASSES

    @property
    def label(self) -> int:
        return OCT_CLASSES.index(self.example.labels[0])


class Classifier(nn.Module):
    def __init__(self, backbone: BandSwin) -> None:
        super().__init__()
        self.backbone = backbone
        self.diseases = nn.Linear(EMBEDDING, len(OCT_CLASSES))
        self.wetness = nn.Linear(EMBEDDING, 1)

    def forward(self, bands: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.backbone(bands)
        return self.diseases(embedding).float(), self.wetness(embedding).float()[:, 0]


def fine_tune(
    network: Classifier, train: Sequence[Sample], val: Sequence[Sample], schedule: loop.Schedule, checkpoint: Path
) -> Classifier:
    chances = sampling_weights([sample.example for sample in train])

    def losses(random: np.random.Generator, device: torch.device) -> Iterator[Tensor]:
        batch = [train[index] for index in random.choice(len(train), BATCH, p=chances)]
        bands = [augment(s.scan.canvas, s.scan.thickness, NORMAL in s.example.labels, random) for s in batch]
        for members, inputs in by_height(bands):
            logits, wetness = network(inputs.to(device))
            yield _loss(logits, wetness, [batch[index] for index in members]) / BATCH

    def validate(average: Classifier, device: torch.device) -> str:
        logits = np.zeros((len(val), len(OCT_CLASSES)))
        for members, inputs in by_height([sample.scan.band for sample in val]):
            logits[members] = average(inputs.to(device))[0].cpu().numpy()
        truth = [sample.label for sample in val]
        f1 = f1_score(truth, logits.argmax(axis=1), labels=np.unique(truth), average="macro")
        loss = log_loss(truth, torch.from_numpy(logits).softmax(1), labels=range(len(OCT_CLASSES)))
        return f"macro-F1 {f1:.3f}  accuracy {np.mean(logits.argmax(axis=1) == truth):.3f}  log loss {loss:.3f}"

    return loop.fit(network, _parameter_groups(network), losses, validate, schedule, checkpoint)


def sampling_weights(examples: Sequence[Example]) -> Floats:
    """Class-weighted sampling: by the square root of size among classes, then cameras, then patients."""
    weights = np.ones(len(examples))
    for depth in (3, 2, 1):
        keys = [(example.labels, example.device, example.patient)[:depth] for example in examples]
        size, mass = Counter(keys), dict.fromkeys(keys, 0.0)
        for key, weight in zip(keys, weights, strict=True):
            mass[key] += weight
        weights *= [size[key] ** 0.5 / mass[key] for key in keys]
    return np.asarray(weights / weights.sum())


def by_height(bands: Sequence[Pixels]) -> Iterator[tuple[list[int], Tensor]]:
    for height in sorted({len(band) for band in bands}):
        alike = [index for index, band in enumerate(bands) if len(band) == height]
        for start in range(0, len(alike), BATCH):
            members = alike[start : start + BATCH]
            yield members, torch.from_numpy(np.concatenate([network_input(bands[index]) for index in members]))


def _loss(logits: Tensor, wetness: Tensor, samples: Sequence[Sample]) -> Tensor:
    accepted = np.eye(len(OCT_CLASSES), dtype=np.float32)[[sample.label for sample in samples]]
    for row, sample in zip(accepted, samples, strict=True):
        if sample.example.detail == "volume-level":  # the eye's label: this slice may look normal
            row[OCT_CLASSES.index(NORMAL)] = max(row[OCT_CLASSES.index(NORMAL)], 0.3)
    log_p = logits.log_softmax(dim=1)
    likelihood = (log_p + logits.new_tensor(accepted).log()).logsumexp(dim=1)
    loss = -((1 - SMOOTHING) * likelihood + SMOOTHING * log_p.mean(dim=1)).sum()

    wet = wetness.new_tensor([WETNESS.get(sample.example.qualifier("AMD") or "", np.nan) for sample in samples])
    known = ~wet.isnan()
    return loss + 0.7 * functional.binary_cross_entropy_with_logits(wetness[known], wet[known], reduction="sum")


def _parameter_groups(network: Classifier) -> list[dict[str, Any]]:
    """Earlier stages learn more slowly; only matrices decay."""
    groups: dict[tuple[float, bool], list[nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        if name.startswith("backbone.stages"):
            rate = RATE_DECAY_PER_STAGE ** (3 - int(name.split(".")[2]))
        else:
            rate = RATE_DECAY_PER_STAGE**4 if name.startswith("backbone.embed") else 3.0
        groups.setdefault((rate, parameter.ndim > 1 and "position" not in name), []).append(parameter)
    return [
        {"params": members, "lr": PEAK_RATE * rate, "weight_decay": 0.05 * decays}
        for (rate, decays), members in groups.items()
    ]
