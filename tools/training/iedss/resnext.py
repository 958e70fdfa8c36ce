"""ResNeXt-50, as both the preliminary screen and the disc classifier."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional

from models.arrays import Floats, Pixels
from models.iedss.view import network_input
from tools.training import loop
from tools.training.iedss.augment import batch, placement, recolour, warp
from tools.training.iedss.layers import convolution, red_green_backbone

PRETRAINED = "resnext50_32x4d.a1h_in1k"
NECK = 256
RATE = 1e-3


class ResNeXt(nn.Module):
    """From a view to its embedding. The maximum keeps a small lesion that the mean would drown."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        net = red_green_backbone(PRETRAINED, pretrained)
        self.early = nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool, net.layer1)
        self.late = nn.Sequential(net.layer2, net.layer3, net.layer4)
        self.neck = convolution(net.num_features, NECK, 1)

    def forward(self, view: Tensor) -> Tensor:
        features = self.neck(self.late(self.early(view)))
        return torch.cat([features.mean((2, 3)), features.amax((2, 3)) / 4], 1)

    @torch.no_grad()
    def equalise(self, views: Tensor) -> None:
        """Give the channels of each early layer one range, without changing what the network computes.

        With these ImageNet weights a few channels are far louder than the rest, and INT8 has one scale for them all.
        """
        norm, blocks = self.early[1], list(self.early[4].children())
        links: list[Any] = [(norm, [blocks[0].conv1, blocks[0].downsample[0]])]  # type: ignore[index]
        links += [link for b in blocks for link in ((b.bn1, [b.conv2]), (b.bn2, [b.conv3]))]
        peaks: dict[nn.Module, Tensor] = {}
        hooks = [n.register_forward_hook(lambda n, _, out: peaks.update({n: out.amax((0, 2, 3))})) for n, _ in links]
        self.eval().early(views)
        for hook, (norm, readers) in zip(hooks, links, strict=True):
            hook.remove()
            gain = peaks[norm].max() / peaks[norm].clamp(peaks[norm].max() / 30)
            norm.weight.mul_(gain)
            norm.bias.mul_(gain)
            for reader in readers:
                by_output = gain.view(reader.groups, -1).repeat_interleave(reader.out_channels // reader.groups, 0)
                reader.weight.div_(by_output[..., None, None])


class Classifier(nn.Module):
    def __init__(self, backbone: ResNeXt, prevalence: Floats) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = nn.Linear(2 * NECK, len(prevalence))
        nn.init.zeros_(self.head.weight)
        self.head.bias.data = torch.from_numpy(prevalence).float().logit(1e-3)
        # Edge and spot filters carry over from ImageNet, and their gradients would double the cost of a step.
        backbone.early.requires_grad_(False)
        for layer in backbone.modules():
            if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                layer.requires_grad_(False)

    def train(self, mode: bool = True) -> "Classifier":
        super().train(mode)
        self.backbone.early.eval()
        return self

    def forward(self, views: Tensor) -> Tensor:
        embedding = self.backbone(views)
        with torch.autocast(views.device.type, enabled=False):
            return self.head(embedding.float())  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Labelled:
    views: Sequence[Pixels]
    targets: Floats
    """1, 0 or NaN for each view and each of `names`."""
    names: Sequence[str]


def cropped(view: Pixels, side: int, random: np.random.Generator) -> Pixels:
    x, y = len(view) * (0.5 + random.uniform(-0.06, 0.06, 2))
    return warp(view, placement((x, y), side, random.uniform(0.88, 1.1), 20, random), side)


def fine_tune(
    backbone: ResNeXt,
    train: Labelled,
    val: Labelled,
    varied: Callable[[int, np.random.Generator], Pixels],
    size: int,
    schedule: loop.Schedule,
    checkpoint: Path,
) -> ResNeXt:
    """Train on batches of `size`, with a multi-label head that is then dropped. `varied` draws a view by its index."""
    present = np.nan_to_num(train.targets)
    rarity = (present * (len(present) / (present.sum(0) + 10)) ** 0.5).max(1) / 2
    chances = np.clip(rarity, 1, 4).astype(float)
    chances /= chances.sum()
    prevalence = chances @ present / (chances @ ~np.isnan(train.targets) + 1e-9)
    network = Classifier(backbone, prevalence).to(memory_format=torch.channels_last)

    def losses(random: np.random.Generator, device: torch.device) -> Iterator[Tensor]:
        chosen = random.choice(len(chances), size, p=chances)
        logits = network(batch([recolour(varied(index, random), random) for index in chosen], device))
        truth = torch.from_numpy(train.targets[chosen]).to(device)
        known = ~truth.isnan()
        yield functional.binary_cross_entropy_with_logits(logits[known], truth[known], reduction="sum") / size

    def validate(average: Classifier, device: torch.device) -> str:
        rows = [average(batch([network_input(view)[0]], device)).cpu().numpy() for view in val.views]
        logits = np.reshape(rows, val.targets.shape)
        scores = []
        for name, truth, score in zip(val.names, val.targets.T, logits.T, strict=True):
            if min((truth == 1).sum(), (truth == 0).sum()) >= 5:
                scores.append(f"{name} {roc_auc_score(truth[truth >= 0], score[truth >= 0]):.3f}")
        return "AUROC " + "  ".join(scores)

    groups = [
        {"params": list(backbone.late.parameters()), "lr": RATE, "weight_decay": 0.02},
        {"params": [*backbone.neck.parameters(), *network.head.parameters()], "lr": 2e-3, "weight_decay": 0.02},
    ]
    trained: Classifier = loop.fit(network, groups, losses, validate, schedule, checkpoint)
    sample = train.views[:: len(train.views) // 16 + 1]
    trained.backbone.equalise(batch([network_input(view)[0] for view in sample], torch.device("cpu")))
    return trained.backbone
