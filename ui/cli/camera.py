"""Checking, simulating and triggering the camera."""

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from firmware_bridge.errors import BridgeError

if TYPE_CHECKING:
    from firmware_bridge.settings import CameraSettings
    from firmware_bridge.simulator.shot import Camera

app = typer.Typer()
camera = typer.Typer(help="Check, simulate or trigger the camera.", no_args_is_help=True)
app.add_typer(camera, name="camera")

_NO_ROUTE = "No camera route is set up. Run `retriage` to choose one."


class Route(str, Enum):
    FOLDER = "folder"
    DICOM = "dicom"
    SERIAL = "serial"


@camera.command()
def check() -> None:
    """Say whether each camera route works. Takes no files."""
    from device.home import Home
    from tools.doctor.station import camera_routes

    states = camera_routes(Home.locate())
    if not states:
        raise BridgeError(_NO_ROUTE)
    for state in states:
        print(f"{state.route:<8}{state.condition:<11}{state.detail}")
    raise typer.Exit(any(state.condition == "down" for state in states))


@camera.command()
def simulate(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[PATH]...", help="Files or folders to send.")] = None,
    route: Annotated[Route | None, typer.Option(help="Left out, the first that is set up.")] = None,
) -> None:
    """Send files to this station as its camera would. With none, send a drawn scan of patient SIMULATOR."""
    from device.home import Home
    from device.settings import Settings
    from firmware_bridge.formats.files import find
    from firmware_bridge.phantoms.oct import draw
    from firmware_bridge.simulator.shot import Shot

    with _simulator(Settings.load(Home.locate()).camera, route) as simulator:
        if not paths:
            simulator.send(Shot([draw("normal")], "R", "SIMULATOR"))
            print("Sent a drawn scan. It will wait in the unassigned tray.")
        failed = False
        for path in find(paths or ()):
            try:
                simulator.send(path)
                print(f"Sent {str(path)!r}")
            except BridgeError as error:
                typer.echo(f"Not sent {str(path)!r}: {error}", err=True)
                failed = True
    raise typer.Exit(failed)


@camera.command()
def trigger() -> None:
    """Fire the camera through the bridge board of the running station."""
    from device.home import Home
    from firmware_bridge.trigger import fire

    fire(Home.locate().create().spool)
    print("The board confirmed the trigger.")


def _simulator(settings: "CameraSettings", route: Route | None) -> "Camera":
    from firmware_bridge.simulator.dicom import DicomCamera
    from firmware_bridge.simulator.folder import FolderCamera
    from firmware_bridge.simulator.serial import SerialCamera

    if settings.folder and route in (Route.FOLDER, None):
        return FolderCamera(settings.folder.path)
    if (dicom := settings.dicom) and route in (Route.DICOM, None):
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(dicom.host, dicom.host)
        return DicomCamera(host, dicom.port, dicom.ae_title, next(iter(dicom.allowed_ae_titles), "SIMULATOR"))
    if settings.serial and route in (Route.SERIAL, None):
        return SerialCamera(Path(settings.serial.port))
    raise BridgeError(f"The {route.value} route is not set up." if route else _NO_ROUTE)
