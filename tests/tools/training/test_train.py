import json
import subprocess

import cv2
import pytest

from device.service import RETRIAGE
from firmware_bridge.phantoms import oct as phantoms
from models.bundle import Bundle

pytest.importorskip("torch")


def retriage(*arguments):
    return subprocess.run([*RETRIAGE, *map(str, arguments)], capture_output=True, text=True)


@pytest.fixture
def manifest(tmp_path):
    rows = ["path,label,split,source"]
    for seed in range(6):
        for kind, label in (("normal", "NORMAL"), ("hole", "MH")):
            cv2.imwrite(str(tmp_path / f"{kind}{seed}.png"), phantoms.draw(kind, seed))
            rows.append(f"{kind}{seed}.png,{label},{'train' if seed < 3 else 'val'},drawn")
    (tmp_path / "held-out.png").write_bytes(b"training must never open this")
    (tmp_path / "manifest.csv").write_text("\n".join([*rows, "held-out.png,MH,test,drawn"]))
    return tmp_path / "manifest.csv"


def test_a_bundle_trained_from_the_shipped_one_grades(manifest, tmp_path):
    from models.engine import Engine

    out = tmp_path / "bundle"
    done = retriage(
        "train", manifest, "--out", out, "--from", "shipped", "--runs", tmp_path / "runs", "--steps-scale", 0
    )
    assert done.returncode == 0, done.stderr
    bundle = Bundle.open(out)
    assert bundle.parts.keys() == Bundle.open().parts.keys()
    reading = Engine(bundle, "onnxruntime").read([phantoms.draw("hole", 9)])
    assert [finding.code for finding in reading.findings] == ["MH"]
    assert set(reading.probabilities) == {"NORMAL", "MH"}
    assert "learned from only 3 patients" in json.dumps([flag.reason for flag in reading.flags])


def test_a_mistyped_source_is_not_silently_trained_on(manifest, tmp_path):
    done = retriage("train", manifest, "--out", tmp_path / "bundle", "--without", "drwan")
    assert done.returncode == 2
    assert "drwan" in done.stderr
