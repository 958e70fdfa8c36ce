"""Prepare each image once, and keep the arrays so that a resumed run starts at once."""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.progress import track

from models.arrays import Pixels
from models.iedss.view import PREPROCESSING
from tools.dataset import Example, load
from tools.training.loop import console

Arrays = dict[str, NDArray[Any]]


def read_rgb(example: Example) -> Pixels:
    return load(example).frames[0]


def prepared(examples: Sequence[Example], prepare: Callable[[Example], Arrays], folder: Path) -> list[Arrays]:
    folder.mkdir(parents=True, exist_ok=True)
    distinct = {example.path: example for example in examples}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        done = pool.map(lambda example: _one(example, prepare, folder), distinct.values())
        items = dict(
            zip(distinct, track(done, folder.name, len(distinct), console=console, transient=True), strict=True)
        )
    return [items[example.path] for example in examples]


def _one(example: Example, prepare: Callable[[Example], Arrays], folder: Path) -> Arrays:
    key = f"{PREPROCESSING} {example.path.resolve()} {example.path.stat().st_mtime_ns}"
    file = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.npz"
    if not file.exists():
        partial = file.with_suffix(".partial.npz")
        np.savez(partial, allow_pickle=False, **prepare(example))
        partial.replace(file)
    with np.load(file) as archive:
        return dict(archive)
