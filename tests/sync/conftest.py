import os
from contextlib import closing

import pytest

pytest.importorskip("fastapi")

from sqlalchemy import make_url

from sync.server.centre import sqlite_url
from tests.sync.rig import Browser, Server, Station
from tools.bench.sync_rig import POSTGRES, administer, scratch_postgres


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        yield sqlite_url(tmp_path / "centre")
        return
    if POSTGRES not in os.environ:
        pytest.skip(f"set {POSTGRES} to a PostgreSQL URL")
    with scratch_postgres() as url:
        yield url
        administer(f"DROP DATABASE IF EXISTS {make_url(url).database}_copy")


@pytest.fixture
def server(tmp_path, database):
    with closing(Server(tmp_path / "centre", database)) as running:
        yield running


@pytest.fixture
def site(home, server):
    return Station(home).enrol(server)


@pytest.fixture
def browser(server):
    with Browser(server) as client:
        assert client.log_in("Reviewer", server.add_reviewer("Reviewer")).status_code == 303
        yield client
