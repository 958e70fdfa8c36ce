"""The paper's comparison of architectures, made cheap and equal: frozen ImageNet backbones, one linear head each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import timm
import torch
from rich.progress import track
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, recall_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from models.arrays import Floats
from tools.errors import ToolError
from tools.training import loop
from tools.training.oct.classifier import Sample, by_height
from tools.training.oct.swin import BandSwin

TIMM_WEIGHTS = {
    "resnet50": "resnet50.a1_in1k",
    "densenet121": "densenet121.ra_in1k",
    "convnext-tiny": "convnext_tiny.fb_in22k_ft_in1k",
    "vit-small": "vit_small_patch16_224.augreg_in21k_ft_in1k",
}
ARCHITECTURES = ("swin-t", "swin-t-no-shift", *TIMM_WEIGHTS)
IMAGES_PER_CLASS = 120


@dataclass(frozen=True)
class Score:
    """On `val`."""

    architecture: str
    macro_f1: float
    macro_recall: float
    macro_auc: float
    training_images: int
    val_images: int


def compare(architecture: str, training: Sequence[Sample], val: Sequence[Sample], seed: int) -> Score:
    backbone = _backbone(architecture)
    labels = np.array([sample.label for sample in training])
    order = np.random.default_rng(seed).permutation(len(training))
    chosen = np.concatenate([order[labels[order] == label][:IMAGES_PER_CLASS] for label in np.unique(labels)])
    head = make_pipeline(StandardScaler(), LogisticRegression(C=0.03, class_weight="balanced", max_iter=1000))
    head.fit(_embed(backbone, [training[index] for index in chosen], architecture), labels[chosen])

    val = [sample for sample in val if sample.in_classes and sample.label in labels]
    truth = np.array([sample.label for sample in val])
    probabilities = head.predict_proba(_embed(backbone, val, architecture))
    called, present = head.classes_[probabilities.argmax(axis=1)], np.unique(truth)
    columns = np.searchsorted(head.classes_, present)
    return Score(
        architecture,
        float(f1_score(truth, called, labels=present, average="macro")),
        float(recall_score(truth, called, labels=present, average="macro")),
        float(roc_auc_score(truth[:, None] == present, probabilities[:, columns])),
        len(chosen),
        len(val),
    )


def _backbone(architecture: str) -> Callable[[Tensor], Tensor]:
    if architecture not in ARCHITECTURES:
        raise ToolError(f"There is no architecture {architecture!r}. Choose from {', '.join(ARCHITECTURES)}.")
    device = loop.best_device()
    if architecture not in TIMM_WEIGHTS:
        return BandSwin(pretrained=True, shift=architecture == "swin-t").eval().to(device)
    options: dict[str, Any] = {"dynamic_img_size": True} if architecture == "vit-small" else {}
    network: Any = timm.create_model(TIMM_WEIGHTS[architecture], pretrained=True, num_classes=0, **options)
    network.eval().to(device)
    mean, deviation = (torch.tensor(network.pretrained_cfg[k], device=device).view(3, 1, 1) for k in ("mean", "std"))
    return lambda bands: network((bands - mean) / deviation)


@torch.no_grad()
def _embed(backbone: Callable[[Tensor], Tensor], samples: Sequence[Sample], title: str) -> Floats:
    device = loop.best_device()
    rows: dict[int, Floats] = {}
    for members, bands in track(
        list(by_height([s.scan.band for s in samples])), title, console=loop.console, transient=True
    ):
        with loop.mixed_precision(device):
            rows.update(zip(members, backbone(bands.to(device)).float().cpu().numpy(), strict=True))
    return np.stack([rows[index] for index in range(len(samples))])
