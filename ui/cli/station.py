"""Running the station, with a screen or without."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from device.errors import DeviceError

app = typer.Typer()


def open_screen(context: typer.Context) -> None:
    if context.invoked_subcommand:
        return
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise DeviceError("The screen needs a terminal. `retriage station` does the same work without one.")
    from device.home import Home
    from ui.compose import ChildStation
    from ui.tui.app import RetriageApp

    home = Home.locate()
    with ChildStation(home) as child:
        screen = RetriageApp(home.root, child.start)
        screen.run()
    raise typer.Exit(screen.return_code or 0)


@app.command()
def station() -> None:
    """Receive, grade, store and sync, without a screen."""
    import logging

    from device.home import Home
    from ui.compose import run_station

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # Libraries log file names, DICOM headers and addresses, so only the product's own lines are let through.
    own = ("device", "firmware_bridge", "models", "sync")
    logging.root.handlers[0].addFilter(lambda record: record.name.partition(".")[0] in own)
    run_station(Home.locate())


@app.command()
def demo(
    folder: Annotated[
        Path | None, typer.Argument(help="Replay these files in place of drawn phantoms.", exists=True)
    ] = None,
) -> None:
    """Try it out: a throwaway station, a simulated camera and a local server."""
    from ui.demo import run

    run(folder, with_screen=sys.stdin.isatty() and sys.stdout.isatty())


@app.command()
def status(as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False) -> None:
    """Show the station's state, and count what it holds."""
    from dataclasses import asdict

    from device import status as station_status
    from device.clinic import Clinic
    from device.home import Home
    from device.settings import Settings
    from sync.link import Link

    home = Home.locate()
    settings, clinic = Settings.load(home), Clinic(home)
    now, link, signed = station_status.status(clinic, settings.storage), Link.load(clinic.store), clinic.table().signed
    totals, counts, activity = station_status.totals(clinic), clinic.worklist.counts(), now.activity
    warnings = [activity.problem, now.disk_warning, link and link.problem, *activity.notices]
    report = {
        "home": str(home.root),
        "site": settings.site.name or None,
        "running": now.running,
        "backend": activity.backend,
        "bundle": activity.bundle,
        "cameras": [camera.model_dump() for camera in activity.cameras],
        **totals,
        "waiting": now.waiting,
        "queued": now.queued,
        "set_aside": now.set_aside,
        "worklist": asdict(counts),
        "server": link and link.url,
        "last_sync": link and link.last_sync,
        "table_signed_by": signed and signed.by,
        "disk_free": now.disk_free,
        "warnings": [warning for warning in warnings if warning],
    }
    if as_json:
        typer.echo(json.dumps(report, default=lambda moment: moment.isoformat()))
        return
    last_sync = f"{link.last_sync.astimezone():%Y-%m-%d %H:%M}" if link and link.last_sync else "never"
    rows = [
        ("Home", home.root),
        ("Site", settings.site.name or "not set up"),
        ("Station", f"running, on {activity.backend or 'models that are loading'}" if now.running else "stopped"),
        *(("Camera", f"{camera.route} {camera.condition}. {camera.detail}") for camera in activity.cameras),
        ("Captures", "{captures}: {graded} graded, {ungradable} ungradable, {unreadable} unreadable".format(**totals)),
        ("To do", f"{counts.alarms} emergencies to acknowledge, {counts.tray} unassigned, {now.waiting} to grade"),
        ("Reviews", f"{counts.waiting} waiting, {counts.overdue} overdue, {counts.new_verdicts} newly answered"),
        ("Outbox", f"{now.queued} queued, {now.set_aside} set aside"),
        ("Centre", f"{link.url or 'by file'}, last synced {last_sync}" if link else "not enrolled"),
        ("Table", f"signed off by {signed.by} on {signed.on}" if signed else "not signed off"),
        ("Disk", f"{now.disk_free / station_status.GIGABYTE:.1f} GB free"),
        *(("Warning", warning) for warning in warnings if warning),
    ]
    for label, text in rows:
        typer.echo(f"{label:<10}{text}")


@app.command()
def unit() -> None:
    """Print a systemd unit that runs this installation's station as this user."""
    from device.home import Home
    from device.service import systemd_unit

    typer.echo(systemd_unit(Home.locate()), nl=False)
