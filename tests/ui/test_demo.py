import subprocess

import pytest

from device.service import RETRIAGE


def test_without_a_terminal_the_demo_tells_its_story_and_cleans_up(tmp_path, monkeypatch, home):
    pytest.importorskip("fastapi")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [*RETRIAGE, "demo"]
    told = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900, check=True)
    for part in ("NO REFERRAL", "URGENT", "Flag:", "and retake", "Verdict returned"):
        assert part in told.stdout
    assert (list(tmp_path.glob("retriage-demo-*")), home.exists()) == ([], False)
