import json
import re

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from device.triage import Table
from firmware_bridge.phantoms.oct import draw
from models.codes import LESION_NAMES
from tools.dataset import read_manifest
from tools.errors import ToolError
from tools.evaluate import plots, report
from tools.evaluate.cases import grade_all
from tools.evaluate.cohort import Cohort
from ui.cli import app

HOSTILE = "<script>alert(1)</script> | *x*"


@pytest.fixture
def manifest(tmp_path):
    rows = ["path,split,label,source,patient"]
    for seed, (kind, label, split) in enumerate(
        [
            ("normal", "NORMAL", "val"),
            ("amd", "AMD", "val"),
            ("normal", "NORMAL", "train"),
            ("normal", "NORMAL", "test"),
            ("hole", "MH", "test"),
            ("dark", "DR", "test"),
            ("normal", "AMD", "volume"),
            ("amd", "AMD", "volume"),
        ]
    ):
        cv2.imwrite(str(tmp_path / f"{seed}.png"), draw(kind, seed))
        rows.append(f"{seed}.png,{split},{label},{HOSTILE if kind == 'hole' else 'clinic'},{split}")
    (tmp_path / "broken.png").write_bytes((tmp_path / "0.png").read_bytes()[:500])
    (tmp_path / "manifest.csv").write_text("\n".join([*rows, "broken.png,test,DR,clinic,other"]))
    return tmp_path / "manifest.csv"


def test_evaluate_writes_a_self_contained_report(manifest, tmp_path):
    out = tmp_path / "out"
    run = CliRunner().invoke(app, ["evaluate", str(manifest), "--out", str(out), "--json", "--backend", "onnxruntime"])
    assert run.exit_code == 0, run.exception
    printed = json.loads(run.stdout)
    assert printed == json.loads((out / "report.json").read_text())
    assert printed["backend"] == "onnxruntime:CPU"
    assert [(one["split"], one["images"]) for one in printed["cohorts"]] == [("val", 2), ("test", 4), ("volume", 1)]
    test = printed["cohorts"][1]
    assert (test["clinic"]["ungradable"]["count"], test["classes"]["DR"]["recall"]["value"]) == (2, 0)
    assert set(test["calibration"]) == {"shipped", "uncalibrated", "temperature", "histogram", "isotonic"}
    lines = [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]
    assert [line["frames"] for line in lines if line["split"] == "volume"] == [2]

    page = (out / "report.html").read_text()
    assert {address[:11] for address in re.findall(r'src="([^"]*)"', page)} == {"data:image/"}
    assert "data:image/jpeg" in page
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert r"\<script\>alert(1)\</script\> \| \*x\*" in (out / "report.md").read_text()
    assert all(path.stat().st_mode & 0o077 == 0 for path in out.iterdir())


def test_a_split_that_is_not_there_is_refused_before_any_grading(manifest):
    with pytest.raises(ToolError, match=r"'external'.*has train, val, test, volume"):
        report.select(read_manifest(manifest), ["test", "external"])


def test_a_folder_per_class_is_evaluated_whole(tmp_path, engine):
    for seed, (kind, folder) in enumerate([("normal", "Normal"), ("hole", "Macular hole"), ("dark", "glaucoma")]):
        (tmp_path / "scans" / folder).mkdir(parents=True)
        cv2.imwrite(str(tmp_path / "scans" / folder / "a.png"), draw(kind, seed))
    cases = grade_all(report.select(read_manifest(tmp_path / "scans")), engine, Table.default())
    (cohort,) = report.write(cases, engine, Table.default(), tmp_path, None)["cohorts"]
    assert (cohort["split"], cohort["modality"], list(cohort["confusion"])) == ("all", "oct", ["NORMAL", "MH", "OTHER"])


@pytest.mark.parametrize("modality", ["oct", "fundus"])
def test_the_feature_map_needs_enough_distinct_points(case, modality, monkeypatch):
    monkeypatch.setattr(plots, "find_spec", lambda name: None)  # UMAP compiles for half a minute
    random = np.random.default_rng(0)

    def one():
        atlas = {"B1": dict(zip(LESION_NAMES, random.integers(9, size=11), strict=True)), "A4": None}
        return case("DR", modality=modality, features=random.random(8), atlas=atlas)

    assert plots.feature_map({"test": Cohort([one() for _ in range(20)])}).startswith(b"\x89PNG")
    assert plots.feature_map({"test": Cohort([one()] * 20)}) is None
    assert plots.feature_map({"test": Cohort([case("DR", modality=modality, retake="blank")])}) is None
