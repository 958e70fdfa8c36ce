"""A one-off check of each camera route, for when no station is running. It takes no files."""

import time

from firmware_bridge.errors import BridgeError
from firmware_bridge.settings import CameraSettings, DicomSettings, FolderSettings, SerialSettings
from firmware_bridge.source import SourceState
from firmware_bridge.spool import Route

RouteSettings = FolderSettings | DicomSettings | SerialSettings


def probe(settings: CameraSettings) -> list[SourceState]:
    routes: dict[Route, RouteSettings | None] = {"folder": settings.folder, "dicom": settings.dicom}
    routes["serial"] = settings.serial
    states = []
    for name, route in routes.items():
        if route is not None:
            try:
                states.append(SourceState(name, "ready", check(route)))
            except BridgeError as error:
                states.append(SourceState(name, "down", str(error)))
    return states


def check(route: RouteSettings) -> str:
    """One line on what works, or `BridgeError`. A serial port is given a few seconds to answer."""
    if isinstance(route, FolderSettings):
        from firmware_bridge.routes.folder import identify_folder

        identify_folder(route.path)
        return f"{route.path} can be read. New exports there will be graded."
    if isinstance(route, DicomSettings):
        from firmware_bridge.routes.dicom import listen

        listen(route).server_close()
        senders = ", ".join(route.allowed_hosts) or "this computer only"
        return f"Can listen on {route.host}:{route.port} as {route.ae_title}, for {senders}."
    return _check_serial(route)


def serial_ports() -> list[tuple[str, str]]:
    """The device and description of each USB serial port."""
    from serial.tools.list_ports import comports

    return [(port.device, port.description) for port in sorted(comports()) if port.vid is not None]


def _check_serial(route: SerialSettings) -> str:
    from firmware_bridge import protocol
    from firmware_bridge.routes.serial import open_port, other_version, silence

    parser, deadline = protocol.Parser(), time.monotonic() + protocol.SILENCE_SECONDS
    with open_port(route) as port:
        try:
            port.write(protocol.encode(protocol.Heartbeat()))
            while time.monotonic() < deadline:
                for message in parser.feed(port.read(protocol.MAX_FRAME)):
                    if isinstance(message, protocol.OtherVersion):
                        raise other_version(message)
                    return f"A board answers on {route.port}."
        except OSError as error:
            raise silence(route) from error
    raise silence(route)
