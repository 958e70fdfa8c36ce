import socket
from contextlib import ExitStack, closing

import pytest
from typer.testing import CliRunner

from device.home import Home
from device.settings import Settings
from firmware_bridge import formats
from firmware_bridge.errors import BridgeError
from firmware_bridge.simulator.serial import SerialCamera
from firmware_bridge.source import open_sources
from firmware_bridge.spool import Spool
from tests.firmware_bridge.samples import until
from ui.cli.camera import app


def camera(*arguments):
    return CliRunner().invoke(app, ["camera", *arguments], catch_exceptions=False)


@pytest.fixture
def routes(home, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "exports").mkdir()
    tables = {"folder": {"path": tmp_path / "exports"}, "dicom": {"port": port}, "serial": {"port": f"{tmp_path}/port"}}
    settings = Settings().changed(camera=tables)
    settings.save(Home(home))
    return settings.camera


@pytest.fixture
def spool(home, routes):
    """Filled by all three routes at once."""
    with closing(Spool(Home(home).spool)) as opened, ExitStack() as stack:
        folder, dicom, _ = map(stack.enter_context, open_sources(routes, opened))
        until(lambda: folder.state.condition == dicom.state.condition == "ready")
        yield opened


@pytest.mark.usefixtures("routes")
def test_check_names_the_route_that_is_down(tmp_path):
    unplugged = camera("check")
    assert [line.split()[:2] for line in unplugged.output.splitlines()] == [
        *(["folder", "ready"], ["dicom", "ready"], ["serial", "down"])
    ]
    with SerialCamera(tmp_path / "port"):
        assert (unplugged.exit_code, camera("check").exit_code) == (1, 0)


@pytest.mark.parametrize("command", ["check", "simulate"])
def test_with_no_route_it_says_how_to_set_one_up(command):
    with pytest.raises(BridgeError, match="Run `retriage`"):
        camera(command)


def test_simulate_reaches_the_spool_by_every_route(spool):
    for route in ("folder", "dicom", "serial"):
        assert camera("simulate", "--route", route).exit_code == 0
        arrival = until(spool.take)
        [capture] = formats.read(arrival.path)
        assert (arrival.origin.route, capture.eye, capture.patient_id) == (route, "R", "SIMULATOR")


@pytest.mark.usefixtures("spool")
def test_trigger(tmp_path, monkeypatch):
    monkeypatch.setattr("firmware_bridge.trigger.SECONDS", 60)
    with SerialCamera(tmp_path / "port") as board:
        assert (camera("trigger").exit_code, board.triggers.qsize()) == (0, 1)
