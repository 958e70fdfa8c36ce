"""Train the network that finds burned-in text.

python -m tools.training.lettering FONTS OUT.onnx MANIFEST...
"""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from device.outbound.lettering import CELL
from models.arrays import Pixels
from tools.dataset import read_manifest
from tools.training import loop
from tools.training.lettering_patches import PATCH, Spot, backgrounds, patch, words

STEPS, BATCH = 3500, 32
RATES = (8e-3, 5e-3, 3e-3, 3e-3, 3e-3, 2e-3)
"""One for each round of `STEPS`. Between rounds it looks for its own false alarms, to learn from them."""
WORDS, BACKGROUNDS, SEARCHED = 20000, 800, 600


def network() -> nn.Sequential:
    layers: list[nn.Module] = []
    shape = [(3, 24, 2, 1), (24, 32, 2, 1), (32, 32, 1, 1), (32, 64, 2, 1), (64, 64, 1, 1), (64, 64, 1, 2)]
    for given, made, stride, dilation in shape:
        layers += [nn.Conv2d(given, made, 3, stride, dilation, dilation, bias=False), nn.BatchNorm2d(made), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(64, 1, 1))


def train(pictures: Sequence[Pixels], masks: Sequence[Pixels], graph: Path, run: Path) -> None:
    torch.manual_seed(0)
    model = network().to(memory_format=torch.channels_last)
    hard: list[Spot] = []

    def losses(random: np.random.Generator, device: torch.device) -> Iterator[Tensor]:
        drawn = (patch(pictures, hard, masks, random) for _ in range(BATCH))
        images, labels = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*drawn, strict=True))
        yield nn.functional.binary_cross_entropy_with_logits(_scores(model, images).float(), labels)

    for number, rate in enumerate(RATES):
        if number:
            hard.extend(_false_alarms(model.eval(), pictures, np.random.default_rng(number)))
        groups = [{"params": list(model.parameters()), "lr": rate, "weight_decay": 0.02}]
        schedule, checkpoint = loop.Schedule(STEPS, number, 500), run / f"lettering_{number}.pt"
        model = loop.fit(model, groups, losses, lambda *_: f"{len(hard)} hard spots", schedule, checkpoint)
    torch.onnx.export(
        nn.Sequential(model, nn.Sigmoid()).eval(),
        (torch.zeros(1, 3, PATCH, PATCH),),
        graph,
        input_names=["image"],
        output_names=["text"],
        dynamic_axes={"image": {2: "rows", 3: "columns"}, "text": {2: "cell_rows", 3: "cell_columns"}},
        opset_version=17,
        dynamo=False,
    )


@torch.no_grad()
def _false_alarms(model: nn.Module, pictures: Sequence[Pixels], random: np.random.Generator) -> list[Spot]:
    """Where the network now sees text in pictures that have none."""
    spots = []
    for index in random.choice(len(pictures), SEARCHED).tolist():
        reduction = float(random.choice([1, 1.5, 2.5]))
        small = cv2.resize(pictures[index], None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA)
        scores = _scores(model, torch.from_numpy(small[None]))[0].numpy()
        if scores.max() > -1.5:
            row, column = np.array(np.unravel_index(scores.argmax(), scores.shape)) * CELL * reduction
            spots.append((index, row, column, reduction))
    return spots


def _scores(model: nn.Module, images: Tensor) -> Tensor:
    scores: Tensor = model(images.permute(0, 3, 1, 2) / 127.5 - 1)
    return scores[:, 0]


def main(fonts: Path, graph: Path, *manifests: Path) -> None:
    random = np.random.default_rng(0)
    sets = ([row for row in read_manifest(manifest) if row.split == "train"] for manifest in manifests)
    pictures = [picture for examples in sets for picture in backgrounds(examples, BACKGROUNDS, random)]
    with tempfile.TemporaryDirectory() as run:
        train(pictures, words(fonts, WORDS, random), graph, Path(run))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
