"""The first run, the settings, and how the screen bears a station in trouble."""

import socket
import subprocess
import sys

import pytest

from device.settings import Settings
from sync.envelopes import Welcome
from sync.link import Link


async def test_the_first_run_needs_no_file_editing(day, terminal, tmp_path):
    local = pytest.importorskip("sync.server.local")
    home, started = day.clinic.home, []
    home.settings.unlink()
    home.table.unlink()
    with local.LocalCentre(tmp_path / "centre") as centre:
        async with terminal(start_station=lambda: started.append(Settings.load(home))) as screen:
            await screen.sees("1 of 4")
            for text in ("Hill Clinic", "District Eye Hospital", "555 0100"):
                await screen.type(text, "enter")
            await screen.sees("2 of 4")
            await screen.press("enter")
            await screen.sees("Fill this in first")
            await screen.type("The clinician", "enter")
            await screen.sees("3 of 4")
            await screen.type(str(tmp_path / "exports"), "enter")
            await screen.sees("Correct it")
            await screen.press(*["backspace"] * len("/exports"), "enter")
            await screen.sees("Press Enter to save")
            await screen.press("enter")
            await screen.sees("4 of 4")
            await screen.type(centre.url, "enter")
            await screen.type(centre.invite("Hill Clinic"), "enter")
            await screen.sees("No visit is open", "Hill Clinic")
            await screen.open_visit("A")
            await screen.until(lambda: started)
    assert (started[0].site.emergency_phone, started[0].camera.folder.path) == ("555 0100", tmp_path)
    assert day.clinic.table().signed.by == "The clinician"
    assert Link.load(day.clinic.store).site == "Hill Clinic"


async def test_settings_are_changed_from_the_palette(day, terminal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        async with terminal() as screen:
            await screen.command("test the camera")
            await screen.press("right", "down", "down")
            await screen.type(str(port), "enter")
            await screen.sees("Correct it")
            await screen.press("enter")
            await screen.back()
            await screen.command("images are kept")
            await screen.type("90", "enter")
            await screen.back()
    settings = Settings.load(day.clinic.home)
    assert (settings.camera.folder, settings.camera.dicom.host, settings.camera.dicom.port) == (None, "127.0.0.1", port)
    assert settings.storage.keep_images_days == 90


async def test_a_stopped_station_is_shown_and_started(terminal):
    started = []
    async with terminal(start_station=lambda: started.append(True)) as screen:
        await screen.sees("NOT GRADING")
        await screen.until(lambda: started)


@pytest.mark.usefixtures("running")
async def test_faults_are_shown_and_the_screen_outlasts_them(day, terminal):
    home = day.clinic.home
    async with terminal() as screen:
        cameras = [{"route": "folder", "condition": "down", "detail": "The share is gone."}]
        activity = {"backend": "onnxruntime:CPU", "cameras": cameras, "notices": ["The GPU answered wrongly."]}
        day.clinic.store.state.set("activity", activity)
        Settings.load(home).changed(storage={"warn_below_gb": 500}).save(home)
        await screen.sees("Camera DOWN", "The share is gone.", "onnxruntime:CPU", "Only 120.0 GB")
        await screen.command("state in full")
        await screen.sees("The GPU answered wrongly.")
        await screen.press("escape")
        home.settings.write_text("[site\n")
        await screen.sees("TOML")
        await screen.open_visit("A")
        await screen.sees("A  open")


def test_the_first_frame_waits_for_no_heavy_library():
    heavy = "{'cv2', 'fpdf', 'httpx', 'onnxruntime', 'openvino', 'pydicom', 'sklearn'}"
    code = f"import sys, ui.cli, ui.tui.app; print(*{heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


async def test_enrolling_takes_a_private_authority(terminal, tmp_path):
    (ca := tmp_path / "ca.pem").write_text("not a certificate")
    async with terminal() as screen:
        await screen.command("enrol with a centre")
        await screen.sees("Certificate file")
        await screen.type("https://127.0.0.1", "down")
        await screen.type("CODE", "down")
        await screen.type("~typo", "enter")
        await screen.sees("Cannot read")
        await screen.press(*["backspace"] * len("~typo"))
        await screen.type(str(ca), "enter")
        await screen.sees("not a PEM certificate")


@pytest.mark.usefixtures("running")
async def test_a_revoked_station_and_a_refused_camera_are_told_on_the_main_screen(day, terminal):
    welcome = Welcome(site="Hill", device="0" * 32, public_key="0" * 64, parcel_key="0" * 64)
    Link(url=None, token="", welcome=welcome, problem="The centre has revoked it.", stuck=True).save(day.clinic.store)
    cameras = [{"route": "dicom", "condition": "warning", "detail": "Refused AE title X."}]
    day.clinic.store.state.set("activity", {"cameras": cameras})
    async with terminal() as screen:
        await screen.sees("STUCK", "Sync: The centre has revoked it.", "Camera warning", "Refused AE title X.")
