import os
from pathlib import Path

import pytest

from models.bundle import Bundle
from models.engine import Engine


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test touches a real station."""
    folder = tmp_path / "home"
    monkeypatch.setenv("RETRIAGE_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def data():
    """The research images, which cannot ship with the project."""
    if "RETRIAGE_TEST_DATA" not in os.environ:
        pytest.skip("set RETRIAGE_TEST_DATA to the folder that holds oct/, fundus/ and formats/")
    return Path(os.environ["RETRIAGE_TEST_DATA"]).resolve(strict=True)


@pytest.fixture(scope="session")
def engine(pytestconfig):
    """The shipped bundle on this machine's best backend."""
    return Engine(Bundle.open(), cache=pytestconfig.cache.mkdir("compiled"))
