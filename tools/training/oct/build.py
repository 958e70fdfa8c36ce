"""From labelled B-scans to the `oct` part of a bundle."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from rich.progress import track
from torch import nn

from models.arrays import Floats, Pixels
from models.bundle import Bundle
from models.codes import NORMAL, OCT_CLASSES
from models.manifest import Part
from models.oct import quality, swin
from models.oct.decision import Decider
from models.oct.preprocess import BAND_HEIGHTS, network_input, prepare
from models.runtimes.runtime import compile_graph
from tools.dataset import Example, load
from tools.errors import ToolError
from tools.fitting import oct as fitting
from tools.fitting.cases import Case
from tools.training import loop
from tools.training.oct import graphs
from tools.training.oct.classifier import Classifier, Sample, fine_tune
from tools.training.oct.impostors import impostors
from tools.training.oct.swin import BandSwin

STEPS = 2000
DROP_PATH = 0.15
IMPOSTORS = 800

Item = TypeVar("Item")
Product = TypeVar("Product")


def train(
    examples: Sequence[Example], out: Path, run: Path, steps_scale: float, seed: int, start_from: Bundle | None
) -> Part:
    """Train, quantise and calibrate. Only `train` and `val` images are ever opened."""
    training, val = samples(examples)
    torch.manual_seed(seed)
    network = _from_bundle(start_from) if start_from else Classifier(BandSwin(True, DROP_PATH))
    schedule = loop.Schedule(max(round(STEPS * steps_scale), 1), seed, validate_every=250)
    network = fine_tune(network, training, [sample for sample in val if sample.in_classes], schedule, run / "swin.pt")

    trained = [code for code in OCT_CLASSES if any(sample.example.labels[0] == code for sample in training)]
    diseases = _with_bias(network.diseases)[[OCT_CLASSES.index(code) for code in trained]]
    random = np.random.default_rng(seed)
    shuffled = [training[index] for index in random.permutation(len(training))]
    with loop.console.status("Quantising"):
        graphs.export_graphs(network.backbone, diseases[:, :-1], [sample.scan for sample in shuffled], out / "oct")

    embed = embedder(out)
    upright = [load(sample.example).frames[0] for sample in shuffled[:300]]
    fakes = _each(prepare, list(impostors(upright, min(IMPOSTORS, 2 * len(training)), random)), "Drawing impostors")
    seen, held_out = (_embedded(group, embed) for group in (training, val))
    heads = fitting.fit_heads(diseases, _with_bias(network.wetness)[0], seen, embed([f.band for f in fakes]), trained)
    sizes = {code: seen.size(code) for code in OCT_CLASSES}
    sources = sorted({sample.example.source for sample in training} - {""})
    return fitting.write_part(
        out, heads, trained, held_out, sizes, sources, [quality.assess(s.scan).score for s in val]
    )


def samples(examples: Sequence[Example]) -> tuple[list[Sample], list[Sample]]:
    """The preprocessed `train` and `val` scans. A disease outside the classes can only calibrate."""
    labelled = [example for example in examples if example.labels]
    training = [example for example in labelled if example.split == "train" and example.labels[0] in OCT_CLASSES]
    val = [example for example in labelled if example.split == "val"]
    for name, group in (("train", training), ("val", val)):
        if {example.labels[0] == NORMAL for example in group} != {True, False}:
            raise ToolError(f"The `{name}` split needs both normal and diseased OCT scans.")
    return _each(_sample, training, "Preprocessing train"), _each(_sample, val, "Preprocessing val")


def embedder(folder: Path) -> Callable[[Sequence[Pixels]], Floats]:
    """Embeddings of bands from the quantised graphs in `folder`, so that what is fitted is what the device sees."""
    compiled = {height: compile_graph(folder / swin.graph_name(height)) for height in BAND_HEIGHTS}

    def embed(band: Pixels) -> Floats:
        return np.asarray(compiled[len(band)]({"band": network_input(band)})["embedding"][0])

    return lambda bands: np.stack(_each(embed, bands, "Embedding"))


def _sample(example: Example) -> Sample:
    capture = load(example)
    if len(capture.frames) > 1:
        raise ToolError(
            f"{example.path} is a volume. Training takes single B-scans: export the slice that shows the label."
        )
    return Sample(example, prepare(capture.frames[0], capture.spacing))


def _embedded(group: Sequence[Sample], embed: Callable[[Sequence[Pixels]], Floats]) -> fitting.Embedded:
    embeddings = embed([sample.scan.band for sample in group])
    return fitting.Embedded.of([Case(sample.example, row) for sample, row in zip(group, embeddings, strict=True)])


def _each(work: Callable[[Item], Product], items: Sequence[Item], title: str) -> list[Product]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(track(pool.map(work, items), title, len(items), console=loop.console, transient=True))


def _with_bias(layer: nn.Linear) -> Floats:
    return torch.column_stack([layer.weight, layer.bias]).detach().numpy()


@torch.no_grad()
def _from_bundle(bundle: Bundle) -> Classifier:
    network, decider = Classifier(graphs.backbone_of(bundle, DROP_PATH)), Decider.of(bundle)
    # These already know what OCT looks like, and leaving them alone saves a fifth of each step.
    for settled in (network.backbone.embed, network.backbone.embed_norm, network.backbone.stages[0]):
        settled.requires_grad_(False)
    rows = [OCT_CLASSES.index(code) for code in decider.thresholds.trained]
    for layer, index, head in (
        (network.diseases, rows, decider.heads.diseases),
        (network.wetness, [0], decider.heads.wetness[None]),
    ):
        layer.weight[index], layer.bias[index] = torch.from_numpy(head[:, :-1]), torch.from_numpy(head[:, -1])
    return network
