"""Train the channel-attention feature pyramid network (figure 3a) on patches at several scales."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from sklearn.metrics import average_precision_score
from torch import Tensor, nn
from torch.nn import functional

from models.arrays import Floats
from models.iedss.cafpn import STRIDE, TYPES
from models.iedss.view import network_input
from models.linear import sigmoid
from tools.dataset import Example
from tools.training import loop
from tools.training.iedss.augment import batch
from tools.training.iedss.layers import convolution, masked_loss
from tools.training.iedss.lesion_patches import Patches

STEPS = 6000
REVISION = 0.25
"""The share of those steps that it then spends again, on its own false alarms."""
WIDTHS = (16, 32, 64, 96)
PYRAMID = 32


class AttentionGate(nn.Module):
    """One step down the pyramid: the coarser level decides, channel by channel, what passes from the finer."""

    def __init__(self, lateral: int, width: int) -> None:
        super().__init__()
        self.lateral = convolution(lateral, width, 1)
        self.gate = nn.Conv2d(PYRAMID, width, 1)
        self.carry = convolution(PYRAMID, width, 1)
        self.fuse = convolution(width, width)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        gate, carried = (
            functional.interpolate(x, scale_factor=2.0) for x in (self.gate(coarse).sigmoid(), self.carry(coarse))
        )
        return self.fuse(self.lateral(fine) * gate + carried)  # type: ignore[no-any-return]


def _bottom_up() -> nn.ModuleList:
    """Four modules that each halve the size."""
    first = convolution(1, WIDTHS[0], 4, 2)
    steps = pairwise(WIDTHS)
    return nn.ModuleList([first, *(nn.Sequential(convolution(a, b, 3, 2), convolution(b, b)) for a, b in steps)])


class CAFPN(nn.Module):
    """Gives, at half size, a logit for each type of lesion and the log distances to the sides of its box."""

    def __init__(self) -> None:
        super().__init__()
        self.red, self.green = _bottom_up(), _bottom_up()
        self.top = nn.Sequential(convolution(2 * WIDTHS[3], 64), convolution(64, PYRAMID, 1))
        self.top_down = nn.ModuleList(AttentionGate(2 * WIDTHS[i], PYRAMID if i else 16) for i in (2, 1, 0))
        self.classes = nn.Conv2d(16, len(TYPES), 1)
        self.classes.bias = nn.Parameter(torch.full((len(TYPES),), -4.5))
        self.boxes = nn.Conv2d(16, 4, 1)

    def forward(self, view: Tensor) -> tuple[Tensor, Tensor]:
        red, green, levels = view[:, :1], view[:, 1:], []
        for red_step, green_step in zip(self.red, self.green, strict=True):
            red, green = red_step(red), green_step(green)
            levels.append(torch.cat([red, green], 1))
        features = self.top(levels.pop())
        for gate in self.top_down:
            features = gate(levels.pop(), features)
        return self.classes(features), self.boxes(features)


def train(network: CAFPN, patches: Patches, examples: Sequence[Example], schedule: loop.Schedule, run: Path) -> CAFPN:
    val = Patches(examples, "val", run)

    def losses(random: np.random.Generator, device: torch.device) -> Iterator[Tensor]:
        inputs, truth, known, boxes = (batch(part, device) for part in zip(*patches.draw(random), strict=True))
        classes, sides = network(inputs)
        logits = classes[:, patches.types].float()
        yield masked_loss(logits, truth, known, [1.0] * len(patches.types), entropy=6)
        somewhere = truth * (1 - known) > 0.5  # a rough outline says only that a lesion lies within it
        best = logits.masked_fill(~somewhere, -20).amax((2, 3))[somewhere.any(3).any(2)]
        yield 0.03 * functional.softplus(-best).sum() / (len(best) + 1)
        boxed = boxes > 0
        yield 0.15 * functional.l1_loss(sides.float()[boxed], boxes[boxed].log1p(), reduction="sum") / (boxed.sum() + 1)

    def validate(average: CAFPN, device: torch.device) -> str:
        whole = val.pools["outlined"]
        maps = [average(batch([network_input(item["view"])[0]], device))[0][0].float().cpu().numpy() for item in whole]
        scores = []
        for kind in patches.types:
            pairs = [(logits[kind], val.truth(item, kind)) for logits, item in zip(maps, whole, strict=True)]
            truth = np.array([_halved(mask) > 127 for _, mask in pairs if mask is not None]).ravel()
            if truth.any():
                score = np.array([logits for logits, mask in pairs if mask is not None]).ravel()
                scores.append(f"{TYPES[kind]} {average_precision_score(truth, score):.3f}")
        return "AUPR " + "  ".join(scores)

    network.to(memory_format=torch.channels_last)
    groups = [{"params": list(network.parameters()), "lr": 5e-3, "weight_decay": 0.03}]
    network.load_state_dict(loop.fit(network, groups, losses, validate, schedule, run / "cafpn.pt").state_dict())

    device = loop.best_device()
    network.to(device).eval()
    with torch.no_grad(), loop.mixed_precision(device):
        for item in patches.pools["healthy"] + patches.pools["wide"]:
            logits = network(batch([network_input(item["view"])[0]], device))[0][0, patches.types]
            item["alarms"] = _alarms(logits.amax(0).float().cpu().numpy())
    groups = [{"params": list(network.parameters()), "lr": 1.5e-3, "weight_decay": 0.03}]
    revision = replace(schedule, steps=math.ceil(REVISION * schedule.steps), seed=schedule.seed + 1)
    return loop.fit(network, groups, losses, validate, revision, run / "cafpn_revision.pt")


def _alarms(logits: Floats) -> Floats:
    """Rows of x, y and probability for each peak."""
    y, x = np.nonzero((logits > -1) & (logits == cv2.dilate(logits, np.ones((9, 9), np.uint8))))
    return np.column_stack([STRIDE * x, STRIDE * y, sigmoid(logits[y, x])])


def _halved(mask: Floats) -> Floats:
    return np.asarray(cv2.resize(mask, None, fx=1 / STRIDE, fy=1 / STRIDE, interpolation=cv2.INTER_AREA))
