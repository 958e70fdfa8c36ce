"""`retriage bad-week`."""

import json
import signal
import sys
import tempfile
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from tools.errors import ToolError
from ui.cli.qa import AsJson, progress_bar, show

app = typer.Typer()

SHOWN = 5


@app.command()
def bad_week(
    folder: Annotated[
        Path | None, typer.Argument(help="Replay these files in place of drawn phantoms.", exists=True)
    ] = None,
    visits: Annotated[int, typer.Option(min=3, max=100_000, help="Each has two captures.")] = 500,
    kills: Annotated[int, typer.Option(min=0, help="Shared among the station, its decoder and the server.")] = 200,
    seed: Annotated[int, typer.Option(help="Fixes the patients and the plan of faults.")] = 0,
    keep: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the records and logs in a new folder.")] = None,
    as_json: AsJson = False,
) -> None:
    """Put a throwaway station and centre through a week of faults. Exits 1 if anything is lost, doubled or leaked."""
    if sys.platform != "linux" or not all(map(find_spec, ("fastapi", "psutil", "time_machine"))):
        raise ToolError('This needs Linux and an extra: pip install ".[drill]"')
    from firmware_bridge.formats.files import find
    from tools.bad_week.reconcile import reconcile
    from tools.bad_week.week import live_through

    sources = list(find([folder])) if folder else []
    if folder and not sources:
        raise ToolError(f"There are no files in {folder}.")
    if keep:
        try:
            keep.mkdir(mode=0o700, parents=True)
        except OSError as error:
            raise ToolError(f"Cannot make {keep}: {error.strerror}.") from error
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))  # so that the processes and their folder go too
    with tempfile.TemporaryDirectory(prefix="retriage-bad-week-") as scratch, progress_bar("Visits") as progress:
        evidence = live_through((keep or Path(scratch)).resolve(), sources, visits, kills, seed, progress)
        tallies = reconcile(evidence)
    ok = not any(tally.discrepancies for tally in tallies)
    if as_json:
        report = {"ok": ok, "visits": visits, "seed": seed, "faults": evidence.faults}
        print(json.dumps({**report, "checks": tallies, "usage": evidence.usage}, default=asdict))
    else:
        rows = [("", "faults", ", ".join(f"{kind} {count:,}" for kind, count in evidence.faults.items()))]
        for tally in tallies:
            more = [f"And {len(tally.discrepancies) - SHOWN:,} more."] * (len(tally.discrepancies) > SHOWN)
            lines = "\n".join([tally.counted, *tally.discrepancies[:SHOWN], *more])
            rows.append(("failed" if tally.discrepancies else "ok", tally.name, lines))
        show(rows)
    raise typer.Exit(0 if ok else 1)
