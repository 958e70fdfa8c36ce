"""Grading attempts no network connection, from Python or from a runtime's native code."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from firmware_bridge.phantoms import fundus
from firmware_bridge.phantoms import oct as scans

AUDITOR = """
import os, sys

def audit(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        with open(os.environ["ATTEMPTS"], "a") as log:
            print(event, arguments, file=log)
        raise OSError("no network")

sys.addaudithook(audit)
"""
CONTROL = ["-c", "import socket; socket.create_connection(('127.0.0.1', 9))"]


def in_python(arguments, environment, folder):
    (folder / "sitecustomize.py").write_text(AUDITOR)
    log = folder / "attempts"
    log.write_text("")
    done = subprocess.run(
        [sys.executable, *arguments], env=environment | {"PYTHONPATH": str(folder), "ATTEMPTS": str(log)}
    )
    return done.returncode, log.read_text().splitlines()


def in_the_kernel(arguments, environment, folder):
    """No attempt gets out even if one is made: every connect is failed."""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    log = folder / "trace"
    strace = ["strace", "-fqo", log, "-e", "trace=socket,connect", "-e", "inject=connect:error=ENETUNREACH"]
    done = subprocess.run([*strace, sys.executable, *arguments], env=environment)
    return done.returncode, re.findall(r".*AF_INET.*", log.read_text())


@pytest.mark.parametrize("watch", [in_python, in_the_kernel])
def test_grading_attempts_no_connection(tmp_path, watch):
    Image.fromarray(scans.draw("amd")).save(tmp_path / "scan.png")
    Image.fromarray(fundus.draw("dr")).save(tmp_path / "photo.png")
    # OpenVINO keeps quiet under CI=true, and a first run loads both runtimes to time them.
    environment = {name: value for name, value in os.environ.items() if name not in ("CI", "ORT_DISABLE_TELEMETRY")}
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}

    assert watch(CONTROL, environment, tmp_path)[1]
    screen = ["-m", "ui", "screen", str(tmp_path / "scan.png"), str(tmp_path / "photo.png")]
    assert watch(screen, environment, tmp_path) == (0, [])
