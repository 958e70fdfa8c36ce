"""The settings, the database, the cameras and the centre."""

from collections.abc import Iterator, Sequence

from device.clinic import Clinic
from device.home import Home
from device.lock import is_running
from device.settings import Settings
from device.status import Route, status, totals
from firmware_bridge.probe import probe
from firmware_bridge.source import SourceState
from sync import station as centre
from tools.doctor.check import Check, Status
from tools.doctor.machine import CLOCK_TOLERANCE, SET_CLOCK


def settings(home: Home) -> Iterator[Check]:
    if Settings.load(home).is_set_up:
        yield Check("settings", "ok", "Valid.")
    else:
        yield Check("settings", "warning", "The station is not set up. Run `retriage` and answer its questions.")


def database(home: Home) -> Iterator[Check]:
    if not (home.database.exists() or any(home.images.glob("*"))):
        yield Check("database", "ok", "No records yet.")
        return
    clinic = Clinic(home)
    if clinic.store.column("PRAGMA integrity_check(1)") != ["ok"] or clinic.store.rows("PRAGMA foreign_key_check"):
        yield Check("database", "failed", "The database is damaged. Run `retriage restore` on a backup.")
        return
    now, counts = status(clinic, Settings.load(home).storage), totals(clinic)
    figures = {**counts, "queued": now.queued, "waiting": now.waiting, "set_aside": now.set_aside}
    yield Check("database", "ok", f"Intact: {counts['captures']:,} captures, {now.queued:,} records to send.", figures)
    if now.set_aside:
        message = f"{now.set_aside} records or images were set aside and not sent. `retriage sync` gives the reasons."
        yield Check("outbox", "warning", message)
    if now.activity.problem:
        yield Check("station", "failed" if now.running else "warning", now.activity.problem)


def camera_routes(home: Home) -> Sequence[Route | SourceState]:
    """A running station holds the ports, so it is asked instead."""
    chosen = Settings.load(home)
    if home.lock.exists() and is_running(home):
        return status(Clinic(home), chosen.storage).activity.cameras
    return probe(chosen.camera)


def cameras(home: Home) -> Iterator[Check]:
    routes = camera_routes(home)
    for route in routes:
        if route.condition == "down":
            fix = "Check the camera, its cable and the `[camera]` settings."
            yield Check(f"camera {route.route}", "failed", f"{route.detail} {fix}")
        elif route.condition == "starting":
            yield Check(
                f"camera {route.route}", "warning", "Not connected yet. Run `retriage doctor` again in a minute."
            )
        else:
            verdict: Status = "warning" if route.condition == "warning" else "ok"
            yield Check(f"camera {route.route}", verdict, route.detail or "Ready.")
    if not routes:
        yield Check("cameras", "warning", "No camera route is on. Run `retriage` and set one up.")


def server(home: Home) -> Iterator[Check]:
    """A link that is down is only a warning: the station is made to work without one."""
    answer = centre.check(home) if home.database.exists() else None
    if not (answer and answer.enrolled):
        yield Check(
            "server", "warning", "Not enrolled, so no specialist sees flagged eyes. Run `retriage enrol URL CODE`."
        )
        return
    yield Check("server", "ok" if answer.ok else "warning", answer.message)
    if answer.clock_skew and abs(answer.clock_skew) > CLOCK_TOLERANCE.total_seconds():
        minutes = abs(answer.clock_skew) / 60
        yield Check("clock", "failed", f"The clock is {minutes:,.0f} minutes from the centre's. {SET_CLOCK}")
