"""Train the U-Net: the disc and cup, a heatmap of the fovea, and the retina within the lids."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from models.arrays import Floats, Pixels
from models.iedss import unet
from models.iedss.localisation import posterior_pole
from models.iedss.view import Photo, Window, network_input
from tools.dataset import Example
from tools.training import loop
from tools.training.iedss.augment import batch, placement, recolour, warp
from tools.training.iedss.cache import Arrays, prepared, read_rgb
from tools.training.iedss.landmarks import Landmarks, landmarks
from tools.training.iedss.layers import convolution, masked_loss, red_green_backbone

STEPS = 1200
CROP = 224
BATCH = {"outlined": 4, "points": 2, "pole": 1, "wide": 3}
"""How many views of each kind go into a step."""
SCALES = {"outlined": (0.7, 1.35), "points": (0.45, 1.3), "pole": (0.7, 1.3), "wide": (0.55, 1.5)}
KINDS = tuple(BATCH)


class UNet(nn.Module):
    """ResNet-18's first three stages go down; the way up stops at half size."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        net = red_green_backbone("resnet18.a1_in1k", pretrained)
        self.stem = nn.Sequential(net.conv1, net.bn1, net.act1).requires_grad_(False)
        self.down = nn.ModuleList(
            [nn.Sequential(net.maxpool, net.layer1).requires_grad_(False), net.layer2, net.layer3]
        )
        self.bottom = nn.Sequential(convolution(256, 64, 1), convolution(64, 64, dilation=2), convolution(64, 64))
        self.skips = nn.ModuleList([convolution(128, 64, 1), convolution(64, 32, 1), convolution(64, 16, 1)])
        self.up = nn.ModuleList(
            [
                nn.Sequential(convolution(128, 64), convolution(64, 32, 1)),
                nn.Sequential(convolution(64, 32), convolution(32, 16, 1)),
                convolution(32, 16),
            ]
        )
        self.maps = nn.Conv2d(16, len(unet.MAPS), 3, padding=1)
        self.maps.bias = nn.Parameter(torch.tensor([-3.0, -4.0, -4.0, 0.0]))

    def forward(self, view: Tensor) -> Tensor:
        levels = [self.stem(view)]
        for stage in self.down:
            levels.append(stage(levels[-1]))
        features = self.bottom(levels.pop())
        for skip, up in zip(self.skips, self.up, strict=True):
            features = up(torch.cat([functional.interpolate(features, scale_factor=2.0), skip(levels.pop())], 1))
        return self.maps(features)  # type: ignore[no-any-return]


def train(network: UNet, examples: Sequence[Example], schedule: loop.Schedule, run: Path) -> UNet:
    pools, val = views(examples, "train", run), views(examples, "val", run)

    def losses(random: np.random.Generator, device: torch.device) -> Iterator[Tensor]:
        kinds = [kind for kind, count in BATCH.items() if pools[kind] for _ in range(count)]
        drawn = [_augmented(pools[kind][random.integers(len(pools[kind]))], kind, random) for kind in kinds]
        inputs, truth, known = (batch(part, device) for part in zip(*drawn, strict=True))
        logits = network(inputs).float()
        yield masked_loss(logits, truth, known, overlap=(1.0, 0.5, 0.3, 0.2))
        heat = (truth[:, 2] * known[:, 2]).flatten(1)
        shown = heat.amax(1) > 0.5
        peaks = heat[shown] ** 2 / (heat[shown] ** 2).sum(1, keepdim=True)
        yield 0.3 * functional.cross_entropy(logits[shown, 2].flatten(1), peaks, reduction="sum") / len(heat)

    def validate(average: UNet, device: torch.device) -> str:
        dice, misses = [np.nan], [np.nan]
        for item in val["outlined"] + val["points"]:
            logits = average(batch([network_input(item["view"])[0]], device))[0].float().cpu().numpy()
            found, true = cv2.resize(logits[0], item["view"].shape[:2]) > 0, item["truth"][..., 0] > 127
            if item["known"][..., 0].all():
                dice.append(2 * (found & true).sum() / (found.sum() + true.sum()))
            if item["known"][..., 2].all():
                peak = np.array(np.unravel_index(logits[2].argmax(), logits[2].shape)) * unet.STRIDE
                fovea = np.unravel_index(item["truth"][..., 2].argmax(), true.shape)
                misses.append(np.linalg.norm(peak - fovea) > np.sqrt(true.sum() / np.pi))
        return f"disc Dice {np.mean(dice[1:] or dice):.3f}  foveae missed {np.mean(misses[1:] or misses):.3f}"

    fresh = [p for name, p in network.named_parameters() if not name.startswith(("stem", "down"))]
    groups = [{"params": list(network.down.parameters()), "lr": 1.5e-3}, {"params": fresh, "lr": 6e-3}]
    network.to(memory_format=torch.channels_last)
    return loop.fit(network, groups, losses, validate, schedule, run / "unet.pt")


def views(examples: Sequence[Example], split: str, run: Path) -> dict[str, list[Arrays]]:
    chosen = [e for e in examples if e.split == split and (e.mask("disc_mask") or landmarks(e).diameter)]
    pools: dict[str, list[Arrays]] = {kind: [] for kind in KINDS}
    for item in prepared(chosen, _prepare, run / "landmarks"):
        for name in (key.removesuffix(".view") for key in item if key.endswith(".view")):
            pools[name.split(".")[0]].append({part: item[f"{name}.{part}"] for part in ("view", "truth", "known")})
    return pools


def _augmented(item: Arrays, kind: str, random: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    side = len(item["view"])
    centre = side * (0.5 + random.uniform(-0.13, 0.13, 2))
    if kind == "wide" and random.random() < 0.35:  # out to the lids
        centre = side * random.uniform(0.15, 0.85, 2)
    matrix = placement((centre[0], centre[1]), CROP, np.exp(random.uniform(*np.log(SCALES[kind]))), 25, random)
    view = warp(item["view"], matrix, CROP)
    inputs = recolour(view, random, 1.5)
    if random.random() < 0.15:  # through a cataract
        inputs = network_input(cv2.GaussianBlur(view, (0, 0), random.uniform(1, 3)))[0] * random.uniform(0.3, 0.9)
    half = CROP // unet.STRIDE
    truth, known = (
        cv2.resize(warp(item[part], matrix, CROP, 0), (half, half), interpolation=cv2.INTER_AREA).transpose(2, 0, 1)
        for part in ("truth", "known")
    )
    return inputs, truth / np.float32(255), known / np.float32(255)


def _prepare(example: Example) -> Arrays:
    photo, marks = Photo.of(read_rgb(example)), landmarks(example)
    file = example.mask("disc_mask")
    outline = np.asarray(Image.open(file).convert("L")) if file else None
    if example.modality != "uwf":
        kinds = {"points" if outline is None else "outlined": _labelled(photo, unet.SIDE, marks, outline)}
    else:
        kinds = {"wide": _labelled(photo, unet.WIDE_SIDE, marks, outline)}
        kinds["wide.again"] = kinds["wide"]
        if marks.disc and marks.retina is not None:
            kinds["wide.lid"] = _under_a_lid(photo, marks)
        if marks.disc and marks.fovea:
            pole = posterior_pole(photo, marks.disc, marks.fovea)
            kinds["pole"] = _labelled(pole, unet.SIDE, replace(marks, retina=None), outline)
    return {f"{name}.{part}": array for name, parts in kinds.items() for part, array in parts.items()}


def _labelled(photo: Photo, side: int, marks: Landmarks, outline: Pixels | None) -> Arrays:
    window = photo.whole(side)
    y, x = np.indices((side, side)) + 0.5
    truth, known = np.zeros((2, len(unet.MAPS), side, side))
    radius = (marks.diameter or 0) / 2 * window.scale

    def distance(point: tuple[float, float]) -> Floats:
        across, down = window.to_view(point)
        return np.asarray(np.hypot(x - across, y - down) / radius)

    if outline is not None:
        truth[:2] = [window.cut((outline > level).astype(np.float32)) for level in (64, 192)]
        known[0], known[1] = 1, 1 if truth[1].any() else truth[0] == 0
    elif marks.disc:  # only the centre and a rough size are known, so the rim teaches nothing
        doubt = 0.3 if marks.retina is None and side == unet.SIDE else 0.15
        truth[0] = distance(marks.disc) < 1
        known[0], known[1] = abs(distance(marks.disc) - 1) > doubt, distance(marks.disc) > 1
    if marks.fovea and radius:
        truth[2], known[2] = np.exp(-2 * distance(marks.fovea) ** 2), 1
    if marks.retina is not None:
        truth[3], known[3] = _inside(marks.retina, window) & photo.seen(window) > 0, 1
    arrays = {"truth": truth, "known": known}
    packed = {name: np.ascontiguousarray((255 * a).astype(np.uint8).transpose(1, 2, 0)) for name, a in arrays.items()}
    return {"view": unet.view(photo, window), **packed}


def _inside(outline: Floats, window: Window) -> Pixels:
    mask = np.full(window.size, 0 if len(outline) else 255, np.uint8)
    if len(outline):
        cv2.fillPoly(mask, [np.array([window.to_view((x, y)) for x, y in outline], np.int32)], (255,))
    return mask


def _under_a_lid(photo: Photo, marks: Landmarks) -> Arrays:
    """Photos with a drooping lid get retaken and never published, so one is drawn."""
    assert marks.disc
    assert marks.diameter
    random = np.random.default_rng(int(marks.disc[0] * marks.disc[1]))
    rows, columns = photo.rgb.shape[:2]
    way = random.choice([-1, 1])
    x = np.linspace(0, columns, 90)
    edge = marks.disc[1] + way * (random.uniform(2, 5) * marks.diameter - (x - columns / 2) ** 2 / (3 * columns))
    rgb, covered = photo.rgb.copy(), np.zeros((rows, columns), np.uint8)
    far = rows if way > 0 else 0
    lid = np.array([*zip(x, edge, strict=True), (columns, far), (0, far)], np.int32)
    cv2.fillPoly(covered, [lid], (255,))
    skin = cv2.resize(random.uniform(0.8, 1.2, (9, 5, 1)) * random.uniform(25, 190) * (1, 0.85, 0), (columns, rows))
    rgb[covered > 0] = skin[covered > 0]
    for root in lid[:-2]:
        tip = root + marks.diameter * np.array([random.normal(0, 0.3), -way * random.uniform(0, 1)])
        cv2.line(rgb, root.tolist(), tip.astype(int).tolist(), (12, 10, 0), max(1, round(marks.diameter / 9)))
    item = _labelled(replace(photo, rgb=rgb), unet.WIDE_SIDE, marks, None)
    item["truth"][photo.whole(unet.WIDE_SIDE).cut(covered) > 0] = 0
    return item
