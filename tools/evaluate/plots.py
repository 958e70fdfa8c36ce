"""The papers' figures, as PNG files in memory."""

import io
import warnings
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from sklearn.metrics import precision_recall_curve, roc_curve

from models.arrays import Floats
from models.codes import LESION_NAMES
from models.iedss.lesion_atlas import DISC_SIGNS
from tools.evaluate import calibration, tables
from tools.evaluate.cases import Case
from tools.evaluate.cohort import Cohort
from tools.statistics.calibration import reliability

FEWEST_POINTS = 16
MOST_POINTS = 3000
_SIGNS = (*LESION_NAMES, *DISC_SIGNS)
_COLOURS = [colormaps["tab20"](shade) for shade in (*range(0, 20, 2), *range(1, 20, 2))]


def curves(cohort: Cohort, figures: Mapping[str, Any], methods: Mapping[str, calibration.Method]) -> bytes:
    figure = Figure((13, 8.4), layout="constrained")
    roc, precision, trade_off, overall, by_class, confusion = figure.subplots(2, 3).flat
    for k in cohort.present:
        among, style = cohort.assessed[:, k], {"color": _COLOURS[k], "label": cohort.classes[k]}
        has, score = cohort.has[among, k], cohort.scores[among, k]
        if not has.all():
            roc.plot(*roc_curve(has, score)[:2], **style)
            precision.step(*precision_recall_curve(has, score)[1::-1], where="post", **style)
        if cohort.modelled[k]:
            _reliability(by_class, score[cohort.graded[among]], has[cohort.graded[among]], **style)
    for name, (probability, outcome, _) in calibration.compare(cohort, methods).items():
        _reliability(overall, probability, outcome, label=tables.name(name))
    for axes in (roc, overall, by_class):
        axes.plot([0, 1], [0, 1], ":", color="grey")
    _trade_off(trade_off, figures)
    _confusion(confusion, figures["confusion"])

    _label(roc, "ROC, one against the rest", "1 - specificity", "Recall")
    _label(precision, "Precision and recall", "Recall", "Precision")
    _label(trade_off, "As the flag threshold moves", "Workload: captures not cleared (%)", "Diseased cleared (%)")
    _label(overall, "Reliability (dot area: captures)", "Stated probability", "Observed rate")
    _label(by_class, "Reliability by class", "Stated probability", "Observed rate")
    return _png(figure)


def feature_map(cohorts: Mapping[str, Cohort]) -> bytes | None:
    """UMAP of OCT embeddings, or t-SNE of atlas vectors: one projection, with a panel for each split."""
    points = [
        (split, case, vector)
        for split, cohort in cohorts.items()
        for case in cohort.cases
        if (vector := _vector(case)) is not None
    ]
    points = points[:: len(points) // MOST_POINTS + 1]
    vectors = np.array([vector for _, _, vector in points])
    if len(np.unique(vectors, axis=0)) < FEWEST_POINTS:
        return None
    any_cohort = next(iter(cohorts.values()))
    title, placed = _project(vectors, any_cohort.modality)
    splits = np.array([split for split, _, _ in points])
    labels = np.array([(case.example.labels or ("no label",))[0] for _, case, _ in points])

    figure = Figure((4.5 * len(cohorts) + 1.2, 4.8), layout="constrained")
    figure.suptitle(title)
    for axes, split in zip(figure.subplots(1, len(cohorts), squeeze=False).flat, cohorts, strict=True):
        axes.scatter(*placed.T, s=6, color="#eeeeee")
        for label in np.unique(labels[splits == split]):
            colour = _COLOURS[any_cohort.classes.index(label)] if label in any_cohort.classes else "black"
            axes.scatter(*placed[(splits == split) & (labels == label)].T, s=9, color=colour, label=label)
        axes.set(xticks=[], yticks=[])
        _label(axes, split, "", "")
    return _png(figure)


def _vector(case: Case) -> Floats | None:
    reading = case.result.reading
    if case.example.modality == "oct":
        return reading.features if reading.modality == "oct" else None
    counts = [(reading.atlas[region] or {}).get(lesion, 0) for region in sorted(reading.atlas) for lesion in _SIGNS]
    return np.log1p(counts) if counts else None


def _project(vectors: Floats, modality: str) -> tuple[str, Floats]:
    if modality == "oct" and find_spec("umap"):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it remarks on TensorFlow's absence, and that a seed means one thread
            umap = import_module("umap")
            return "UMAP of embeddings", umap.UMAP(metric="cosine", random_state=0).fit_transform(vectors)
    placed = TSNE(perplexity=min(30, len(vectors) / 4), max_iter=500, random_state=0).fit_transform(vectors)
    return "t-SNE of embeddings (UMAP needs the umap extra)" if modality == "oct" else "t-SNE of atlas vectors", placed


def _reliability(axes: Axes, probability: Floats, outcome: Any, **style: Any) -> None:
    stated, observed, size = reliability(probability, outcome)
    (line,) = axes.plot(stated, observed, linewidth=0.8, **style)
    axes.scatter(stated, observed, s=np.minimum(4 + 2 * size, 250), color=line.get_color(), alpha=0.6)


def _trade_off(axes: Axes, figures: Mapping[str, Any]) -> None:
    points = [point for point in figures["sweep"] if point["diseased_cleared"]]
    if not points:
        return
    workload = [100 * point["workload"].value for point in points]
    missed: Sequence[Any] = [point["diseased_cleared"] for point in points]
    axes.plot(workload, [100 * one.value for one in missed], ".-")
    axes.fill_between(workload, [100 * one.low for one in missed], [100 * one.high for one in missed], alpha=0.15)
    now = figures["clinic"]
    axes.plot(
        100 * now["workload"].value, 100 * now["diseased_cleared"].value, "r*", markersize=12, label="This bundle"
    )


def _confusion(axes: Axes, table: Mapping[str, Mapping[str, int]]) -> None:
    if not table:
        axes.set_axis_off()
        return
    calls = tables.calls(table)
    counts = np.array([[row.get(call, 0) for call in calls] for row in table.values()])
    shares = counts / counts.sum(axis=1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=8)
    axes.set_xticks(range(len(calls)), calls, rotation=90)
    axes.set_yticks(range(len(table)), list(table))
    _label(axes, "Confusion matrix", "Call", "Label")


def _label(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set(title=title, xlabel=x, ylabel=y)
    if entries := len(axes.get_legend_handles_labels()[0]):
        axes.legend(fontsize=8, ncols=1 + entries // 9)


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90)
    return buffer.getvalue()
