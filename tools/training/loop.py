"""The optimiser loop that every network shares: seeded, resumable, on a GPU when there is one."""

import copy
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)

SAVE_EVERY_SECONDS = 90
AVERAGE_EVERY_STEPS = 4
console = Console(stderr=True)


@dataclass(frozen=True)
class Schedule:
    steps: int
    seed: int = 0
    validate_every: int = 200


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """BF16 where the hardware has it. Emulated, it is about 35 times slower than FP32."""
    native = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def fit(
    network: Network,
    groups: list[dict[str, Any]],
    losses: Callable[[np.random.Generator, torch.device], Iterable[Tensor]],
    validate: Callable[[Network, torch.device], str],
    schedule: Schedule,
    checkpoint: Path,
) -> Network:
    """Train with AdamW on a cosine schedule, and return the moving average of the weights, on the CPU.

    `losses` draws one batch from the generator and yields the loss of each part of it. The generator depends
    only on the seed and the step, so a run that resumes from `checkpoint` ends as an unbroken one would.
    """
    torch.set_flush_denormal(True)
    device = best_device()
    network.to(device).train()
    average = copy.deepcopy(network).eval()
    optimiser = torch.optim.AdamW(groups, fused=True)
    peaks = [group["lr"] for group in optimiser.param_groups]
    parts: dict[str, Any] = {"network": network, "average": average, "optimiser": optimiser}
    done = _resume(checkpoint, parts)

    saved_at, recent = time.monotonic(), []
    for step in track(range(done + 1, schedule.steps + 1), checkpoint.stem, console=console):
        random = np.random.default_rng([schedule.seed, step])
        torch.manual_seed(int(random.integers(2**31)))
        for group, peak in zip(optimiser.param_groups, peaks, strict=True):
            group["lr"] = peak * _rate(step / schedule.steps)
        with mixed_precision(device):
            loss = torch.stack(list(losses(random, device))).sum()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        optimiser.zero_grad()
        recent.append(loss.item())

        last = step == schedule.steps
        if step % AVERAGE_EVERY_STEPS == 0 or last:
            _blend(average, network, min(1.0, 8 * AVERAGE_EVERY_STEPS / step))
        if time.monotonic() - saved_at > SAVE_EVERY_SECONDS or last:
            _save(checkpoint, parts, step)
            saved_at = time.monotonic()
        if step % schedule.validate_every == 0 or last:
            with torch.no_grad(), mixed_precision(device):
                summary = validate(average, device)
            console.print(f"step {step}/{schedule.steps}  loss {np.mean(recent):.3f}  val: {summary}", markup=False)
            recent.clear()
    return average.cpu()


def _rate(progress: float) -> float:
    warm_up = 0.05
    return min(progress / warm_up, 1.0) * (0.02 + 0.49 * (1 + math.cos(math.pi * progress)))


@torch.no_grad()
def _blend(average: nn.Module, network: nn.Module, share: float) -> None:
    for kept, new in zip(average.state_dict().values(), network.state_dict().values(), strict=True):
        if kept.is_floating_point():
            kept.lerp_(new, share)


def _resume(checkpoint: Path, parts: dict[str, Any]) -> int:
    if not checkpoint.exists():
        return 0
    state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    for name, part in parts.items():
        part.load_state_dict(state[name])
    return int(state["step"])


def _save(checkpoint: Path, parts: dict[str, Any], step: int) -> None:
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    partial = checkpoint.with_suffix(".partial")
    torch.save({"step": step} | {name: part.state_dict() for name, part in parts.items()}, partial)
    partial.replace(checkpoint)
