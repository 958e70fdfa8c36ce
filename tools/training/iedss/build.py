"""From labelled photos to the `iedss` part of a bundle. Only `train` and `val` images are ever opened."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch

from models.bundle import Bundle
from models.iedss import cafpn, disc_classifier, preliminary_screen, unet
from models.iedss.cascade import Stages
from models.iedss.decision import Decider, Networks
from models.iedss.view import Photo
from models.manifest import Part
from models.runtimes.runtime import compile_graph
from tools.dataset import Example
from tools.errors import ToolError
from tools.fitting import iedss as fitting
from tools.fitting.cases import Case
from tools.fitting.iedss.cases import FEWEST_OF_EACH, teaching
from tools.training import loop
from tools.training.iedss import cafpn as detector
from tools.training.iedss import disc_classifier as discs
from tools.training.iedss import figures, graphs
from tools.training.iedss import preliminary_screen as screen
from tools.training.iedss import unet as localiser
from tools.training.iedss.cache import Arrays, prepared, read_rgb
from tools.training.iedss.lesion_patches import Patches
from tools.training.iedss.resnext import ResNeXt


def train(
    examples: Sequence[Example], out: Path, run: Path, steps_scale: float, seed: int, start_from: Bundle | None
) -> Part:
    """Train each stage, quantise it, and fit the heads on what the quantised stages measure."""
    photos = [example for example in examples if example.modality != "oct" and example.split in ("train", "val")]
    for split in ("train", "val"):
        if not teaching([example for example in photos if example.split == split]):
            raise ToolError(f"The `{split}` split needs {FEWEST_OF_EACH} photos with disease and as many without.")
    build = Build(photos, out, run, steps_scale, seed, start_from)
    build.localiser()
    lesion_types = build.detector()
    build.disc_classifier(build.preliminary_screen(), lesion_types)
    return build.heads(lesion_types)


@dataclass
class Build:
    examples: Sequence[Example]
    out: Path
    run: Path
    steps_scale: float = 1.0
    seed: int = 0
    start_from: Bundle | None = None

    def __post_init__(self) -> None:
        self.stages = Stages(cache(lambda name: compile_graph(self.out / name)), "heatmap", ())

    def localiser(self) -> None:
        pools = localiser.views(self.examples, "train", self.run)
        if not (pools["outlined"] or self.start_from):
            raise ToolError("No `train` photo has a `disc_mask`. Add some, or start from a bundle that finds discs.")
        network = self._start(localiser.UNet(self._fresh()), unet.GRAPH)
        if not pools["outlined"]:  # centres alone would wear away what it knows of outlines
            return self._keep(unet.GRAPH)
        network = localiser.train(network, self.examples, self._schedule(localiser.STEPS), self.run)
        views = [item["view"] for pool in pools.values() for item in pool]
        sides = {unet.GRAPH: unet.SIDE, unet.WIDE_GRAPH: unet.WIDE_SIDE}
        return graphs.save(network, sides, ["maps"], views, self.out)

    def detector(self) -> list[str]:
        """Returns the types that it has been taught."""
        patches = Patches(self.examples, "train", self.run)
        if not patches.types:
            if not self.start_from:
                raise ToolError(
                    "No `train` photo has a `lesion_mask`. Add some, or start from a bundle that finds lesions."
                )
            self._keep(cafpn.GRAPH)
            return Decider.of(self.start_from).thresholds.networks.lesion_types
        self._fresh()
        network = self._start(detector.CAFPN(), cafpn.GRAPH)
        network = detector.train(network, patches, self.examples, self._schedule(detector.STEPS), self.run)
        views = [item["view"] for pool in patches.pools.values() for item in pool[:: len(pool) // 20 + 1]]
        graphs.save(network, {cafpn.GRAPH: cafpn.PATCH}, ["classes", "boxes"], views, self.out)
        return [cafpn.TYPES[index] for index in patches.types]

    def preliminary_screen(self) -> ResNeXt:
        network = self._start(ResNeXt(self._fresh()), preliminary_screen.GRAPH)
        seen, val = (screen.labelled(self.examples, split, self.stages, self.run) for split in ("train", "val"))
        network = screen.train(network, seen, val, self._schedule(screen.STEPS), self.run)
        graphs.save(network, {preliminary_screen.GRAPH: preliminary_screen.SIDE}, ["embedding"], seen.views, self.out)
        return network

    def disc_classifier(self, screening: ResNeXt, lesion_types: Sequence[str]) -> None:
        """It starts from the preliminary screen, which has seen retinas at about this scale."""
        stages = replace(self.stages, lesion_types=lesion_types)
        seen, val = (discs.labelled(self.examples, split, stages, self.run) for split in ("train", "val"))
        if self.start_from and not seen.views:
            return self._keep(disc_classifier.GRAPH)
        if not seen.views:
            raise ToolError("No labelled `train` photo has a visible disc. Add some.")
        network = self._start(copy.deepcopy(screening), disc_classifier.GRAPH)
        network = discs.train(network, seen, val, self._schedule(discs.STEPS), self.run)
        return graphs.save(network, {disc_classifier.GRAPH: disc_classifier.SIDE}, ["embedding"], seen.views, self.out)

    def heads(self, lesion_types: Sequence[str]) -> Part:
        networks = self._judge(replace(self.stages, lesion_types=lesion_types))
        stages = replace(self.stages, fovea=networks.fovea, lesion_types=lesion_types)
        weights = b"".join(file.read_bytes() for file in sorted((self.out / "iedss").glob("*.weights")))
        folder = self.run / f"features-{hashlib.sha256(weights).hexdigest()[:8]}"

        def measure(example: Example) -> Arrays:
            field = "uwf" if example.modality == "uwf" else "fundus"
            return {"features": stages.measure(Photo.of(read_rgb(example)), field).features.values}  # type: ignore[arg-type]

        def cases(split: str) -> list[Case]:
            chosen = teaching([example for example in self.examples if example.split == split])
            return [
                Case(e, item["features"]) for e, item in zip(chosen, prepared(chosen, measure, folder), strict=True)
            ]

        inherited = self.start_from.parts["iedss"].sources if self.start_from else ()
        sources = sorted({*inherited, *(e.source for e in self.examples if e.split == "train")} - {""})
        return fitting.fit(cases("train"), cases("val"), networks, sources, self.out, self.seed)

    def _judge(self, stages: Stages) -> Networks:
        """The heatmap replaces the paper's way to the fovea unless `val` shows it to be worse."""
        val = [example for example in self.examples if example.split == "val"]
        foveae = figures.foveae_found(val, stages)
        lists: dict[str, Sequence[float]] = {
            "disc Dice": figures.disc_dice(val, stages),
            **{f"fovea by {way}": hits for way, hits in foveae.items()},
        }
        measured = {name: float(np.mean(values)) for name, values in lists.items() if values}
        measured |= {f"{name} AUPR": value for name, value in figures.lesion_aupr(val, stages).items()}
        return Networks(
            fovea="contours" if sum(foveae["contours"]) > sum(foveae["heatmap"]) else "heatmap",
            lesions={name: "mask-trained" if name in stages.lesion_types else "untrained" for name in cafpn.TYPES},
            measured={name: round(value, 4) for name, value in measured.items()},
        )

    def _fresh(self) -> bool:
        """Seed a new network's weights, and say whether it needs ImageNet's."""
        torch.manual_seed(self.seed)
        return self.start_from is None

    def _start(self, network: graphs.Network, graph: str) -> graphs.Network:
        return graphs.restore(network, self.start_from, graph) if self.start_from else network

    def _keep(self, graph: str) -> None:
        """Copy a stage that these photos have nothing to teach."""
        assert self.start_from
        for name in self.start_from.files:
            if name.startswith(graph.removesuffix(".onnx")):
                (self.out / name).parent.mkdir(parents=True, exist_ok=True)
                (self.out / name).write_bytes(self.start_from.path(name).read_bytes())

    def _schedule(self, steps: int) -> loop.Schedule:
        scaled = max(round(steps * self.steps_scale), 1)
        return loop.Schedule(scaled, self.seed, validate_every=max(scaled // 3, 200))
