"""Parts that the four networks share."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional


def red_green_backbone(name: str, pretrained: bool) -> Any:
    """An ImageNet network whose first layer takes green in place of blue."""
    backbone: Any = timm.create_model(name, pretrained=pretrained, num_classes=0)
    red, green, blue = backbone.conv1.weight.detach().unbind(1)
    backbone.conv1.weight = nn.Parameter(torch.stack([red, green + blue], 1))
    backbone.conv1.in_channels = 2
    return backbone


def convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, dilation * ((kernel - 1) // 2), dilation, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def masked_loss(logits: Tensor, truth: Tensor, known: Tensor, overlap: Sequence[float], entropy: float = 2) -> Tensor:
    """Cross-entropy, plus each map's Dice loss over the batch weighted by `overlap`, where the truth is known."""
    pixels = (0, 2, 3)
    errors = functional.binary_cross_entropy_with_logits(logits, truth, known, reduction="none").sum(pixels)
    chance, truth = logits.sigmoid() * known, truth * known
    dice = (2 * (chance * truth).sum(pixels) + 8) / ((chance**2 + truth**2).sum(pixels) + 8)
    return (entropy * errors / (known.sum(pixels) + 1) + logits.new_tensor(overlap) * (1 - dice)).sum()
