import json
from functools import cache

import cv2
import pytest
from typer.testing import CliRunner

from device import bundles
from device.home import Home
from device.triage import Table
from firmware_bridge.phantoms import fundus
from firmware_bridge.phantoms.oct import draw
from models.bundle import Bundle
from models.engine import Engine
from models.reading import Reading
from tools.adapt import Comparison, adapt, held_out, objections, site_images
from tools.dataset import load, read_manifest
from tools.errors import ToolError
from tools.evaluate.cases import grade_all
from tools.statistics.intervals import Estimate
from ui.cli import app

drawn = cache(draw)


@pytest.fixture
def manifest(tmp_path):
    def manifest(*groups):
        """Each group is a phantom's kind, its label, its split and how many patients."""
        rows = [(kind, label, split) for kind, label, split, patients in groups for _ in range(patients)]
        for seed, (kind, _, _) in enumerate(rows):
            cv2.imwrite(str(tmp_path / f"{seed}.png"), drawn(kind, seed))
        lines = [f"{seed}.png,{label},{split}" for seed, (_, label, split) in enumerate(rows)]
        (tmp_path / "site.csv").write_text("\n".join(["path,label,split", *lines]))
        return tmp_path / "site.csv"

    return manifest


@pytest.fixture
def grade(engine, pytestconfig):
    def grade(examples, bundle):
        same = bundle.hash == engine.bundle.hash
        return grade_all(
            examples, engine if same else Engine(bundle, cache=pytestconfig.cache.mkdir("compiled")), Table.default()
        )

    return grade


def test_learns_a_class_that_had_no_images_and_will_not_forget_it(manifest, home, grade):
    """The drawn hole stands in for a detachment: this tests the plumbing, not any accuracy."""
    shipped = Bundle.open()
    normals = [("normal", "NORMAL", "train", 6), ("normal", "NORMAL", "test", 5)]
    path = manifest(*normals, ("hole", "RRD", "train", 18), ("hole", "RRD", "test", 5))
    run = CliRunner().invoke(app, ["adapt", str(path), "--json"])
    assert run.exit_code == 0, (run.exception, run.stdout[-500:])
    outcome, overlay = json.loads(run.stdout), bundles.active(Home(home))
    (comparison,) = outcome["comparisons"]
    assert (outcome["fitted_on"], outcome["new_classes"], comparison["after"]["images"]) == (24, ["RRD (oct)"], 10)
    assert comparison["before"]["classes"]["RRD"]["recall"]["count"] == 0
    assert comparison["after"]["classes"]["RRD"]["recall"]["count"] >= 3
    assert (overlay.hash, overlay.parent.hash) == (outcome["installed"], shipped.hash)
    assert 0 < overlay.parts["oct"].evidence["RRD"].training_patients < 18
    Bundle.open().verify()

    others = read_manifest(manifest(*normals, ("amd", "AMD", "train", 3), ("amd", "AMD", "test", 5)))
    assert any("forget RRD" in reason for reason in adapt(Home(home), others, grade).refusals)
    assert bundles.active(Home(home)).hash == overlay.hash
    assert CliRunner().invoke(app, ["adapt", "--remove"]).exit_code == 0
    assert bundles.active(Home(home)).hash == shipped.hash


def test_photos_learn_a_class_that_had_no_images_and_a_dry_run_installs_nothing(tmp_path, home, grade):
    """Drawn retinopathy stands in for a vitreous haemorrhage."""
    for split, patients in (("train", 12), ("test", 5)):
        for kind, label in (("normal", "Normal"), ("dr", "Vitreous haemorrhage")):
            (folder := tmp_path / "site" / split / label).mkdir(parents=True)
            for seed in range(patients):
                cv2.imwrite(str(folder / f"{seed}.jpg"), fundus.draw(kind, 100 * patients + seed)[..., ::-1])
    outcome = adapt(Home(home), read_manifest(tmp_path / "site"), grade, install=False)
    (comparison,) = outcome.comparisons
    assert (comparison.modality, outcome.new_classes) == ("fundus", ["VH (iedss)"])
    assert comparison.before["classes"]["VH"]["auc"].value == 0.5
    assert comparison.after["classes"]["VH"]["auc"].value > 0.8
    assert bundles.active(Home(home)).parent is None


def test_refuses_an_overlay_that_unlearns_a_disease(manifest, home, grade):
    """Someone has labelled the site's diseased scans as normal."""
    groups = [("amd", "NORMAL", "train", 30), ("amd", "AMD", "test", 5), ("normal", "NORMAL", "test", 5)]
    outcome = adapt(Home(home), read_manifest(manifest(*groups)), grade)
    assert "gets 5 captures right, against 10" in outcome.refusals[-1]
    assert (outcome.installed, bundles.active(Home(home)).parent) == (None, None)


@pytest.mark.parametrize(
    ("cleared", "under_referred", "workload", "right", "refused"),
    [
        (2, 3, 40, 70, None),
        (3, 3, 20, 80, "clears 3"),
        (2, 4, 40, 80, "under-refers 4"),
        (2, 3, 50, 72, "flags or refers 50"),
        (2, 3, 40, 60, "gets 60 captures right"),
        (2, 3, 42, 72, None),
        (1, 2, 50, 70, None),
    ],
)
def test_what_an_overlay_may_trade(cleared, under_referred, workload, right, refused):
    def figures(*counts):
        *clinic, accuracy = (Estimate(count / 100, 0, 1, 100, 100, "exact", count) for count in counts)
        names = ("diseased_cleared", "under_referred", "workload")
        return {"clinic": dict(zip(names, clinic, strict=True)), "overall": {"accuracy": accuracy}}

    comparison = Comparison("oct", figures(2, 3, 40, 70), figures(cleared, under_referred, workload, right))
    assert [refused in reason for reason in objections(comparison)] == [True] * bool(refused)


def test_too_few_held_out_patients_are_refused_before_any_grading(manifest, home):
    examples = read_manifest(manifest(("normal", "NORMAL", "test", 5), ("amd", "AMD", "test", 2)))
    with pytest.raises(ToolError, match="2 with disease and 5 without"):
        adapt(Home(home), examples, grade=None)


def test_photos_that_nobody_assessed_are_not_held_out_as_healthy(manifest, home):
    examples = read_manifest(manifest(("normal", "", "test", 5), ("amd", "VH", "test", 5)))
    with pytest.raises(ToolError, match="5 with disease and 0 without"):
        adapt(Home(home), examples, grade=None)


def test_a_third_of_reviewed_patients_are_held_out_and_their_pixels_come_from_the_store(site, manifest):
    for number in range(30):
        site.visit(Reading("oct"), frames=[drawn("hole", 0)], verdict=("macular hole",), patient=f"p{number}")
    site.visit(Reading("oct"), verdict=("normal",), patient="no pixels")
    (listed, *judged), read = site_images(site.home, manifest(("normal", "NORMAL", "", 1)), True)
    assert [example.labels for example in judged] == [("MH",)] * 30
    assert 5 <= sum(map(held_out, judged)) <= 15
    assert cv2.PSNR(read(judged[0]).frames[0], drawn("hole", 0)) > 35
    assert (read(listed).frames[0] == load(listed).frames[0]).all()


def test_needs_something_to_adapt_on():
    assert CliRunner().invoke(app, ["adapt"]).exit_code == 2
    assert "No specialist" in str(CliRunner().invoke(app, ["adapt", "--reviewed"]).exception)
