"""Build a bundle from manifests: each kind of image in them trains its own part."""

import hashlib
import shutil
import tempfile
from collections.abc import Sequence
from datetime import date
from importlib import metadata
from pathlib import Path

from models.bundle import Bundle, seal
from tools.dataset import Example
from tools.errors import ToolError
from tools.training.iedss import train as train_iedss
from tools.training.oct.build import train as train_oct


def build(
    examples: Sequence[Example], out: Path, runs: Path, steps_scale: float, seed: int, start_from: Bundle | None
) -> Bundle:
    """Train into the new folder `out`. A part of `start_from` that has no images here is carried over as it is."""
    if out.exists() and any(out.iterdir()):
        raise ToolError(f"{out} is not empty. Give a new folder, so that no bundle is overwritten.")
    examples = [example for example in examples if example.split in ("train", "val")]
    if not examples:
        raise ToolError("No image is in the `train` or `val` split.")
    scans = [example for example in examples if example.modality == "oct"]
    photos = [example for example in examples if example.modality != "oct"]
    inherited = start_from.parts if start_from else {}

    with tempfile.TemporaryDirectory() as scratch:  # so that an interrupted run leaves `out` empty
        staging, parts = Path(scratch), dict(inherited)
        for name, group, train in (("oct", scans, train_oct), ("iedss", photos, train_iedss)):
            parent = start_from if name in inherited else None
            if group:
                run = run_folder(runs, group, steps_scale, seed, parent)
                parts[name] = train(group, staging, run, steps_scale, seed, parent)
            elif parent:
                shutil.copytree(parent.folder / name, staging / name)
        seal(staging, parts, date.today().isoformat())
        shutil.copytree(staging, out, dirs_exist_ok=True)
    return Bundle.open(out)


def run_folder(runs: Path, examples: Sequence[Example], steps_scale: float, seed: int, parent: Bundle | None) -> Path:
    """Checkpoints are resumed only by a run with the same images, labels, settings and release."""
    recipe = [(str(e.path.resolve()), e.path.stat().st_size, e.split, e.labels, e.detail) for e in examples]
    settings = steps_scale, seed, parent and parent.hash, metadata.version("retriage")
    return runs / hashlib.sha256(repr((recipe, settings)).encode()).hexdigest()[:12]
