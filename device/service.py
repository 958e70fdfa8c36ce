"""How the station is started: as a child process, or by systemd."""

import getpass
import json
import sys
from pathlib import Path

from device.home import Home

RETRIAGE = (sys.executable, "-m", "ui")
"""The `retriage` command of this installation, whether or not it is on the PATH."""
NICENESS = 10
"""Grading takes every core, and a key must not queue behind it."""


def systemd_unit(home: Home) -> str:
    template = Path(__file__).with_name("retriage.service").read_text(encoding="utf-8")
    return template.format(
        user=getpass.getuser(),
        home=_quoted(home.root),
        environment=_quoted(f"RETRIAGE_HOME={home.root}"),
        command=" ".join(map(_quoted, RETRIAGE)),
        niceness=NICENESS,
    )


def _quoted(value: object) -> str:
    """systemd takes C-style quoting, and expands a lone percent sign."""
    return json.dumps(str(value), ensure_ascii=False).replace("%", "%%")
