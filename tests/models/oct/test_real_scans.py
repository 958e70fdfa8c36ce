"""The shipped bundle on a sample of `val`. The limits catch a broken pipeline; the model card holds the figures."""

import numpy as np
import pytest

from models.engine import Engine
from models.runtimes.runtime import available_backends
from tools.dataset import load, read_manifest


@pytest.fixture(scope="module")
def sample(data):
    val = [example for example in read_manifest(data / "oct/manifest.csv") if example.split == "val"]
    return [
        (val[index].labels[0], load(val[index]).frames)
        for index in np.random.default_rng(0).permutation(len(val))[:100]
    ]


def top(reading):
    return max(reading.probabilities, key=reading.probabilities.get, default=None)


def test_disease_is_not_cleared_and_health_mostly_is(engine, sample):
    readings = [engine.read(frames) for _, frames in sample]
    labels = np.array([label for label, _ in sample])
    cleared = np.array([not (reading.retake or reading.findings or reading.flags) for reading in readings])
    assert cleared[labels != "NORMAL"].sum() <= 1
    assert cleared[labels == "NORMAL"].mean() >= 0.75
    assert np.mean(labels == [top(reading) for reading in readings]) >= 0.88


@pytest.mark.skipif("openvino:CPU" not in available_backends(), reason="OpenVINO is for x86")
def test_the_two_runtimes_agree(engine, sample):
    other = Engine(engine.bundle, "openvino" if engine.backend.startswith("onnxruntime") else "onnxruntime")
    assert sum(top(engine.read(frames)) != top(other.read(frames)) for _, frames in sample[:40]) <= 1
