"""The `retriage` command. Each module holds related commands and imports its work only when one is run."""

import sys

import typer

from device.errors import DeviceError
from firmware_bridge.errors import BridgeError
from models.errors import ModelError
from sync.errors import SyncError
from tools.errors import ToolError
from ui.cli import bad_week, bench, camera, letters, link, qa, records, screen, server, station, train

app = typer.Typer(help="Offline retinal screening. With no command, opens the station's screen.", add_completion=False)
app.callback(invoke_without_command=True)(station.open_screen)
for module in (station, screen, records, letters, camera, link, server, qa, bad_week, bench, train):
    app.add_typer(module.app)


def main() -> None:
    try:
        app()
    except (BridgeError, DeviceError, ModelError, SyncError, ToolError) as error:
        sys.exit(str(error))
