"""The OCT graphs that ship: Swin-T and its LayerCAM, for each band height, on one set of INT8 weights."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from firmware_bridge.phantoms import oct as phantoms
from models.arrays import Floats
from models.bundle import Bundle
from models.oct import layercam, swin
from models.oct.preprocess import BAND_HEIGHTS, WIDTH, BScan, middle_rows, network_input, prepare
from models.runtimes.backend import Tensors
from tools.training import export
from tools.training.oct.swin import BandSwin, attention_weights, regroup, window_rows, windows

CALIBRATION_SCANS = 32


class Embedder(nn.Module):
    """The backbone, also giving the last block's input for LayerCAM to start from."""

    def __init__(self, backbone: BandSwin) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, band: Tensor) -> tuple[Tensor, Tensor]:
        tokens, layout = self.backbone.trunk(band)
        return self.backbone.tail(tokens, layout), tokens


class LayerCam(nn.Module):
    """LayerCAM (Jiang et al., 2021) at norm1 of the last block, with the backward pass spelt out as a forward one."""

    def __init__(self, backbone: BandSwin, height: int) -> None:
        super().__init__()
        self.block, self.norm = backbone.last_block, backbone.norm
        self.grid = (height // swin.STRIDE, WIDTH // swin.STRIDE)
        self.layout = windows(*self.grid, window_rows(height), backbone.shift)

    def forward(self, tokens: Tensor, direction: Tensor) -> Tensor:
        block, attention = self.block, self.block.attn
        activation = block.norm1(tokens)
        weights, query, key, value = attention_weights(attention, activation, self.layout)
        attended = tokens + attention.proj((weights @ value).transpose(1, 2).reshape(tokens.shape))
        hidden = block.mlp.fc1(block.norm2(attended))
        output = attended + block.mlp.fc2(block.mlp.act(hidden))

        d_output = _through_norm(self.norm, output, direction)
        d_hidden = (d_output @ block.mlp.fc2.weight) * _gelu_slope(hidden)
        d_attended = d_output + _through_norm(block.norm2, attended, d_hidden @ block.mlp.fc1.weight)
        d_mixed = (d_attended @ attention.proj.weight).view(value.transpose(1, 2).shape).transpose(1, 2)
        d_weights = d_mixed @ value.transpose(2, 3)
        d_scores = weights * (d_weights - (d_weights * weights).sum(-1, keepdim=True)) * attention.scale
        d_packed = torch.stack([d_scores @ key, d_scores.transpose(2, 3) @ query, weights.transpose(2, 3) @ d_mixed])
        gradient = d_packed.permute(1, 3, 0, 2, 4).reshape(1, tokens.shape[1], -1) @ attention.qkv.weight

        # LayerCAM assumes rectified activations. On signed ones the map is noise, often coldest over the lesion.
        heat = (gradient.relu() * activation.relu()).sum(-1)
        return regroup(heat, self.layout.order, np.arange(math.prod(self.grid))).view(self.grid)


def _through_norm(norm: Any, inputs: Tensor, d_output: Tensor) -> Tensor:
    centred = inputs - inputs.mean(-1, keepdim=True)
    deviation = ((centred * centred).mean(-1, keepdim=True) + norm.eps).sqrt()
    unit, d_unit = centred / deviation, d_output * norm.weight
    d_centred = d_unit - d_unit.mean(-1, keepdim=True) - unit * (d_unit * unit).mean(-1, keepdim=True)
    return torch.as_tensor(d_centred / deviation)


def _gelu_slope(x: Tensor) -> Tensor:
    return 0.5 * (1 + torch.erf(x / math.sqrt(2))) + x * torch.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)


@torch.no_grad()
def export_graphs(backbone: BandSwin, head: Floats, scans: Sequence[BScan], folder: Path) -> None:
    """Quantise with ranges from `scans`, and write the graphs into `folder`. `head` has a row for each class."""
    smooth(backbone.eval(), [torch.from_numpy(network_input(scan.band)) for scan in scans[:CALIBRATION_SCANS]])
    embedder, probe = Embedder(backbone), prepare(phantoms.draw("amd"))

    def inputs(scan: BScan, height: int, index: int) -> tuple[Tensors, Tensors]:
        band = network_input(middle_rows(scan.canvas, height))
        tokens = backbone.trunk(torch.from_numpy(band))[0].numpy()
        return {"band": band}, {"tokens": tokens, "direction": layercam.direction(head, 1 + index % (len(head) - 1))}

    graphs = {}
    for height in BAND_HEIGHTS:
        fitting = sorted([s for s in scans if len(s.band) <= height] or scans, key=lambda scan: -len(scan.band))
        real = [inputs(scan, height, index) for index, scan in enumerate(fitting[:CALIBRATION_SCANS])]
        modules = [
            (swin.graph_name(height), embedder, ["embedding", "tokens"]),
            (layercam.graph_name(height), LayerCam(backbone, height), ["heat"]),
        ]
        for (name, module, outputs), known, images in zip(
            modules, inputs(probe, height, 0), zip(*real, strict=True), strict=True
        ):
            quantised = export.quantise(export.to_onnx(module, known, outputs), images, ["MatMul"])
            graphs[Path(name).name] = quantised, known
    export.save(graphs, folder / "swin.weights")


def backbone_of(bundle: Bundle, drop_path: float = 0.0) -> BandSwin:
    """A bundle's Swin-T as a PyTorch module again."""
    embedder = Embedder(BandSwin(pretrained=False, drop_path=drop_path))
    stored = export.weights_of(bundle.path(swin.graph_name(BAND_HEIGHTS[0])))
    embedder.load_state_dict({name: stored[name] for name in embedder.state_dict()})
    return embedder.backbone


@torch.no_grad()
def smooth(backbone: BandSwin, bands: Sequence[Tensor]) -> None:
    """SmoothQuant (Xiao et al., 2023): move outlying channels out of the activations, leaving the function alone."""
    feeders: dict[nn.Linear, list[Tensor]] = {}
    for stage in backbone.stages:
        if hasattr(stage.downsample, "norm"):
            feeders[stage.downsample.reduction] = list(stage.downsample.norm.parameters())
        for block in stage.blocks:
            feeders[block.attn.qkv] = list(block.norm1.parameters())
            feeders[block.attn.proj] = [tensor[-block.dim :] for tensor in block.attn.qkv.parameters()]
            feeders[block.mlp.fc1] = list(block.norm2.parameters())

    peaks = _input_peaks(list(feeders), lambda: [backbone(band) for band in bands])
    for layer, tensors in feeders.items():
        scale = (peaks[layer] / layer.weight.abs().amax(dim=0)).clamp(min=1e-6).sqrt()
        scale /= scale.log().mean().exp()
        layer.weight *= scale
        for tensor in tensors:
            tensor /= scale.view(-1, *[1] * (tensor.ndim - 1))


def _input_peaks(layers: Sequence[nn.Linear], run: Callable[[], object]) -> dict[nn.Module, Tensor]:
    peaks: dict[nn.Module, Tensor] = {layer: torch.zeros(layer.in_features) for layer in layers}

    def watch(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        peaks[layer] = peaks[layer].maximum(inputs[0].abs().amax(dim=(0, 1)))

    hooks = [layer.register_forward_pre_hook(watch) for layer in layers]
    run()
    for hook in hooks:
        hook.remove()
    return peaks
