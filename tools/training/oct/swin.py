"""Swin-T (Liu et al., 2021) on timm's weights, arranged for a one-channel band of a B-scan.

The arithmetic is timm's. Only the bookkeeping differs: tokens stay in window order, so shifting, partitioning
and merging are each one precomputed gather, and the window is as tall as the band allows without padding.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

IMAGENET_WEIGHTS = "swin_tiny_patch4_window7_224.ms_in22k_ft_in1k"
EMBEDDING = 768
PATCH = 4
WINDOW = 7  # of the pretrained position table; a shorter window uses part of it
MASKED = -1000.0  # timm uses -100, whose exponential is a denormal number and slow


def window_rows(height: int) -> int:
    """The tallest window that tiles every stage of an input `height` rows tall."""
    return next(rows for rows in range(WINDOW, 0, -1) if height // 32 % rows == 0)


@dataclass(frozen=True)
class Windows:
    """One block's arrangement of its stage's tokens."""

    order: Any
    """Raster position of each token, window after window."""
    size: int
    offsets: Tensor
    """For each pair of tokens in a window, its row in the relative position table."""
    mask: Tensor | None
    """Keeps apart tokens that share a window only because the shift wrapped round."""


@cache
def windows(rows: int, columns: int, tall: int, shifted: bool, device: torch.device | None = None) -> Windows:
    down = tall // 2 if shifted and rows > tall else 0
    across = WINDOW // 2 if shifted and columns > WINDOW else 0

    def partition(grid: Any) -> Any:
        rolled = np.roll(grid, (-down, -across), (0, 1))
        return rolled.reshape(rows // tall, tall, -1, WINDOW).swapaxes(1, 2).reshape(-1, tall * WINDOW)

    y, x = np.mgrid[:rows, :columns]
    side = partition(2 * (y < down) + (x < across))
    mask = torch.from_numpy(np.where(side[:, :, None] == side[:, None], 0, MASKED)).float()[:, None].to(device)
    wy, wx = np.mgrid[:tall, :WINDOW].reshape(2, -1)
    offsets = (wy[:, None] - wy + WINDOW - 1) * (2 * WINDOW - 1) + wx[:, None] - wx + WINDOW - 1
    order = partition(y * columns + x).ravel()
    return Windows(order, tall * WINDOW, torch.from_numpy(offsets).to(device), mask if down or across else None)


def regroup(tokens: Tensor, held: Any, wanted: Any) -> Tensor:
    """Reorder tokens that lie in the order `held` into the order `wanted`."""
    if np.array_equal(held, wanted):
        return tokens
    return tokens.index_select(1, _gather(held.tobytes(), wanted.tobytes(), tokens.device))


@cache
def _gather(held: bytes, wanted: bytes, device: torch.device) -> Tensor:
    """Kept on the device, since each copy to a GPU waits for all its queued work."""
    return torch.from_numpy(np.argsort(np.frombuffer(held, int))[np.frombuffer(wanted, int)]).to(device)


def attention_bias(attention: Any, layout: Windows) -> Tensor:
    """Position bias plus shift mask: (1 or windows) x heads x tokens x tokens."""
    bias: Tensor = attention.relative_position_bias_table[layout.offsets].permute(2, 0, 1)[None]
    return bias if layout.mask is None else bias + layout.mask


def attention_weights(attention: Any, normed: Tensor, layout: Windows) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Softmax weights, then queries, keys and values, each windows x heads x tokens x the rest."""
    heads = attention.num_heads
    packed = attention.qkv(normed).view(-1, layout.size, 3, heads, attention.dim // heads)
    query, key, value = packed.permute(2, 0, 3, 1, 4).contiguous()
    # Spelt out because the backward pass of PyTorch's fused CPU attention takes as long as all the rest.
    scores = (query @ key.transpose(2, 3)) * attention.scale
    bias = attention_bias(attention, layout).to(scores.dtype)
    if len(normed) > 1:
        return (scores.view(-1, *bias.shape) + bias).softmax(-1).view_as(scores), query, key, value
    return (scores + bias).softmax(-1), query, key, value


def attend(attention: Any, normed: Tensor, layout: Windows) -> Tensor:
    weights, _, _, value = attention_weights(attention, normed, layout)
    return torch.as_tensor(attention.proj((weights @ value).transpose(1, 2).reshape(normed.shape)))


class BandSwin(nn.Module):
    """Maps batch x 1 x rows x 448 in [0, 1] to embeddings, for any number of rows that 32 divides."""

    def __init__(self, pretrained: bool, drop_path: float = 0.0, shift: bool = True) -> None:
        super().__init__()
        stock: Any = timm.create_model(IMAGENET_WEIGHTS, pretrained=pretrained, num_classes=0, drop_path_rate=drop_path)
        self.shift = shift
        self.embed = _grey_patch_embedding(stock.patch_embed.proj, stock.pretrained_cfg)
        self.embed_norm = stock.patch_embed.norm
        self.stages: Any = stock.layers
        self.norm = stock.norm

    def forward(self, band: Tensor) -> Tensor:
        tokens, layout = self.trunk(band)
        return self.tail(tokens, layout)

    def trunk(self, band: Tensor) -> tuple[Tensor, Windows]:
        """Everything before the last block: that block's input and arrangement."""
        tall = window_rows(int(band.shape[2]))
        rows, columns = int(band.shape[2]) // PATCH, int(band.shape[3]) // PATCH
        tokens = self.embed_norm(self.embed(band).flatten(2).transpose(1, 2))
        held = np.arange(rows * columns)
        for depth, stage in enumerate(self.stages):
            if depth:
                corners = np.arange(rows * columns).reshape(rows // 2, 2, -1, 2).transpose(0, 2, 3, 1).reshape(-1, 4)
                rows, columns = rows // 2, columns // 2
                merged = windows(rows, columns, tall, False).order
                tokens = regroup(tokens, held, corners[merged].ravel()).reshape(len(band), rows * columns, -1)
                tokens, held = stage.downsample.reduction(stage.downsample.norm(tokens)), merged
            for index, block in enumerate(stage.blocks):
                layout = windows(rows, columns, tall, self.shift and index % 2 == 1, band.device)
                tokens, held = regroup(tokens, held, layout.order), layout.order
                if block is not self.last_block:
                    tokens = _run_block(block, tokens, layout)
        return tokens, layout

    def tail(self, tokens: Tensor, layout: Windows) -> Tensor:
        return torch.as_tensor(self.norm(_run_block(self.last_block, tokens, layout)).mean(dim=1))

    @property
    def last_block(self) -> Any:
        return self.stages[-1].blocks[-1]


def _run_block(block: Any, tokens: Tensor, layout: Windows) -> Tensor:
    tokens = tokens + block.drop_path1(attend(block.attn, block.norm1(tokens), layout))
    return torch.as_tensor(tokens + block.drop_path2(block.mlp(block.norm2(tokens))))


def _grey_patch_embedding(colour: Any, statistics: dict[str, Any]) -> nn.Conv2d:
    """The layer that treats a grey [0, 1] image as `colour` treats its ImageNet-normalised RGB copy."""
    mean, deviation = (torch.tensor(statistics[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
    grey = nn.Conv2d(1, colour.out_channels, PATCH, PATCH)
    grey.load_state_dict(
        {
            "weight": (colour.weight / deviation).sum(dim=1, keepdim=True),
            "bias": colour.bias - (colour.weight * mean / deviation).sum(dim=(1, 2, 3)),
        }
    )
    return grey
