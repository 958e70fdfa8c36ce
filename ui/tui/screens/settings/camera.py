"""Chooses how captures arrive, and tests it before saving."""

import asyncio
from functools import partial

from textual import events, work
from textual.app import ComposeResult

from device.errors import DeviceError
from firmware_bridge import probe
from firmware_bridge.settings import CameraSettings, DicomSettings, SerialSettings
from ui.tui.screens.settings.step import Step
from ui.tui.widgets.field import Box, Field
from ui.tui.widgets.pick import Pick
from ui.tui.widgets.text import Text

_ROUTES = {"folder": "Export folder", "dicom": "DICOM network", "serial": "Serial cable"}
_NOTES = {
    "folder": "The camera's software saves each picture into a folder that this computer can read.",
    "dicom": "The camera sends to this computer's address (see `hostname -I`). Give it this port and AE title.",
    "serial": "A bridge board is plugged into this computer.",
}


class CameraStep(Step):
    NAME = "The camera"
    KEYS = (("←→", "Route"), ("↑↓", "Move"), ("Enter", "Test, then save"), ("Esc", "Cancel"))
    _tested: CameraSettings | None = None

    def body(self) -> ComposeResult:
        camera = self.settings.camera
        dicom, serial = camera.dicom or DicomSettings(), camera.serial
        self._route = Pick(_ROUTES, next((route for route in _ROUTES if getattr(camera, route)), "folder"))
        yield self._route
        yield Text(id="note", classes="note")
        yield Field("Folder", Box(camera.folder and camera.folder.path, id="path", required=True), classes="folder")
        address = Box(", ".join(dicom.allowed_hosts), "such as 192.168.1.20; blank for this computer", id="hosts")
        yield Field("Camera's address", address, classes="dicom")
        yield Field("Port", Box(dicom.port, id="port", required=True), classes="dicom")
        yield Field("AE title", Box(dicom.ae_title, id="ae_title", required=True), classes="dicom")
        device = Box(serial and serial.port, "such as /dev/ttyACM0", id="device", required=True)
        baud = Box(serial.baud if serial else SerialSettings.model_fields["baud"].default, id="baud", required=True)
        yield Field("Serial port", device, classes="serial")
        yield Field("Baud", baud, classes="serial")

    def on_mount(self) -> None:
        self.on_pick_changed()

    def on_key(self, event: events.Key) -> None:
        """The forms before this one take typing at once, so it must not vanish on the route's line."""
        if event.is_printable and event.key != "space" and self.focused is self._route and (box := self.focus_next()):
            box.post_message(events.Key(event.key, event.character))

    def on_pick_changed(self) -> None:
        route = self._route.value
        self.query_one("#note", Text).show(_NOTES[route])
        for field in self.query(Field):
            field.display = field.has_class(route)
            field.disabled = not field.display
        self.say("")
        if route == "serial":
            self._suggest_port()

    @work(exclusive=True, group="ports")
    async def _suggest_port(self) -> None:
        for device, _ in (await asyncio.to_thread(probe.serial_ports))[:1]:
            self.boxes["device"].value = self.typed("device") or device

    def submit(self) -> None:
        try:
            camera = self._chosen()
        except DeviceError as error:
            self.say(str(error), fault=True)
            return
        if camera == self._tested:
            self.attempt(partial(self.store, camera=camera), self.saved)
        else:
            self.attempt(partial(self._test, camera), partial(self._report, camera), "Testing…")

    def _chosen(self) -> CameraSettings:
        """Choosing a new route replaces the others. Changing one keeps them, and its settings that are not here."""
        route, tables = self._route.value, self.settings.camera.model_dump(exclude_none=True)
        old = tables.get(route, {})
        hosts = self.typed("hosts").replace(",", " ").split()
        host = old["host"] if old and bool(old["allowed_hosts"]) == bool(hosts) else "0.0.0.0" if hosts else "127.0.0.1"
        typed: dict[str, dict[str, object]] = {
            "folder": {"path": self.typed("path")},
            "dicom": {"host": host, "allowed_hosts": hosts, **{key: self.typed(key) for key in ("port", "ae_title")}},
            "serial": {"port": self.typed("device"), "baud": self.typed("baud")},
        }
        return self.settings.changed(camera={**(tables if old else {}), route: old | typed[route]}).camera

    def _test(self, camera: CameraSettings) -> tuple[bool, str]:
        route = self._route.value
        if camera == self.settings.camera:  # a running station holds the port, so ask it
            for state in self.desk.health().status.activity.cameras:
                if state.route == route:
                    return state.condition != "down", state.detail
        (probed,) = probe.probe(CameraSettings(**{route: getattr(camera, route)}))
        return probed.condition != "down", probed.detail

    def _report(self, camera: CameraSettings, result: tuple[bool, str]) -> None:
        self._tested, (works, detail) = camera, result
        then = "Press Enter to save." if works else "Correct it, or press Enter to save it as it is."
        self.say(f"{detail}\n{then}", fault=not works)
