from contextlib import closing

import pytest

from firmware_bridge import formats
from firmware_bridge.spool import Spool


@pytest.fixture
def spool(tmp_path):
    with closing(Spool(tmp_path / "spool")) as opened:
        yield opened


@pytest.fixture
def read(tmp_path):
    """The captures of a file with this content and, by default, no extension."""

    def run(content, name="export"):
        (tmp_path / name).write_bytes(content)
        return formats.read(tmp_path / name)

    return run
