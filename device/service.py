"""The station's systemd unit."""

import getpass
import json
import sysconfig
from pathlib import Path

from device.home import Home


def systemd_unit(home: Home) -> str:
    template = Path(__file__).with_name("retriage.service").read_text(encoding="utf-8")
    return template.format(
        user=getpass.getuser(),
        home=_quoted(home.root),
        environment=_quoted(f"RETRIAGE_HOME={home.root}"),
        command=_quoted(Path(sysconfig.get_path("scripts"), "retriage")),
    )


def _quoted(value: object) -> str:
    """systemd takes C-style quoting, and expands a lone percent sign."""
    return json.dumps(str(value), ensure_ascii=False).replace("%", "%%")
