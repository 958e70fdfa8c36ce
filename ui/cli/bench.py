"""`retriage bench`."""

import importlib
import json
import os
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

SUITES = {
    "oct": "tools.bench.oct",
    "photos": "tools.bench.iedss",
    "cameras": "tools.bench.bridge",
    "station": "tools.bench.station",
    "tui": "ui.bench_tui",
    "sync": "tools.bench.sync",
    "qa": "tools.bench.qa",
}


@app.command()
def bench(
    suites: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(SUITES)}. Default: all.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Small inputs only.")] = False,
    scans: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Real B-scans for `oct`, in place of drawn ones.")
    ] = None,
    optos: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A real ultra-wide JPEG for `photos`.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each measure.")] = False,
) -> None:
    """Time each feature as its users call it. Run it on an idle machine."""
    if unknown := set(suites or ()) - set(SUITES):
        raise typer.BadParameter(f"there is no suite {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}")
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from models.runtimes.processor import processor_name

    machine = f"{processor_name()}, {os.cpu_count()} cores"
    for suite in suites or SUITES:
        typer.echo(f"Timing {suite}...", err=True)
        options = {"oct": {"images": scans}, "photos": {"optos": optos}}.get(suite, {})
        with redirect_stdout(sys.stderr):  # the rivals' libraries chatter
            measures = importlib.import_module(SUITES[suite]).run(quick, **options)
        table = Table("Measure", "Result", "Bar", "Met", "Detail", title=Text(f"{suite} on {machine}"), box=None)
        for measure in measures:
            if as_json:
                typer.echo(json.dumps({"suite": suite, "machine": machine, **asdict(measure), "met": measure.met}))
            met = {True: "yes", False: "NO", None: ""}[measure.met]
            table.add_row(measure.name, f"{measure.value:,.2f} {measure.unit}", measure.bar, met, measure.detail)
        if not as_json:
            Console(markup=False).print(table)
