import json

import cv2
import pytest
from typer.testing import CliRunner

from firmware_bridge.phantoms import oct
from ui.cli import app

FIXED_KEYS = {
    *("file", "status", "modality", "eye", "findings", "qualifiers", "probabilities", "urgency", "review", "flags"),
    *("cannot_rule_out", "message", "anatomy", "lesions", "backend", "ms"),
}


def run(*arguments):
    outcome = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return outcome.exit_code, [json.loads(line) for line in outcome.stdout.splitlines()]


@pytest.fixture
def scans(tmp_path):
    for name, kind in [("a/scan.png", "hole"), ("b/scan.png", "normal"), ("c/dark.png", "dark")]:
        (path := tmp_path / "scans" / name).parent.mkdir(parents=True)
        cv2.imwrite(str(path), oct.draw(kind))
    (tmp_path / "scans/c/half.png").write_bytes(path.read_bytes()[:200])
    return tmp_path / "scans"


def test_screen_prints_each_capture_in_order_and_stores_nothing(scans, tmp_path, home):
    code, lines = run("screen", scans, tmp_path / "absent.png", "--overlays", tmp_path / "drawn")
    assert [(line["status"], line["urgency"]) for line in lines] == [
        ("graded", "soon"),
        ("graded", "observation"),
        ("ungradable", None),
        ("unreadable", None),
        ("unreadable", None),
    ]
    assert (code, home.exists()) == (1, False)
    assert all(line.keys() >= FIXED_KEYS for line in lines)
    assert len({cv2.imread(line["overlay"]).tobytes() for line in lines[:2]}) == 2


def test_screen_in_words_leads_with_the_urgency(scans):
    outcome = CliRunner().invoke(app, ["screen", str(scans / "a")])
    assert (outcome.exit_code, outcome.stdout.split()[0]) == (0, "SOON")
    assert "macular hole" in outcome.stdout
    assert "no regulator" in outcome.stderr


def test_import_stores_and_queues_each_file_once(scans):
    assert [line["stored"] for line in run("import", scans)[1]] == ["tray"] * 4
    assert [line["stored"] for line in run("import", scans)[1]] == ["repeat"] * 4
    _, (status,) = run("status")
    assert [status[name] for name in ("captures", "graded", "queued", "running")] == [4, 2, 4, False]
