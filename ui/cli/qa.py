"""Field QA: whether this box, this camera and this model can be trusted here."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tools.errors import ToolError

if TYPE_CHECKING:
    from device.home import Home
    from models.bundle import Bundle
    from models.engine import Engine
    from tools.dataset import Example
    from tools.evaluate.cases import Case

app = typer.Typer()

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Backend = Annotated[str | None, typer.Option(metavar="NAME", help="Such as openvino or onnxruntime.")]
MANIFEST = "A CSV file of labelled images, or a folder with a subfolder for each class."


@app.command()
def doctor(
    as_json: AsJson = False,
    support: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a file with no patient data.")
    ] = None,
) -> None:
    """Check the models, cameras, records, disk, clock and server. Exits 1 if any check fails."""
    from device.home import Home
    from tools.doctor.examination import as_dict, examine, write_support

    with progress_bar("Checking") as progress:
        checks = examine(Home.locate(), progress)
    report = as_dict(checks)
    if as_json:
        print(json.dumps(report))
    else:
        show([(check.status, check.name, check.message) for check in checks])
    if support:
        write_support(checks, support)
    raise typer.Exit(0 if report["ok"] else 1)


@app.command()
def evaluate(
    manifest: Annotated[Path, typer.Argument(help=MANIFEST)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the report.")],
    split: Annotated[
        list[str] | None, typer.Option(metavar="NAME,...", help="Only these splits. By default, all but train.")
    ] = None,
    bundle: Annotated[Path | None, typer.Option(metavar="DIR", help="Instead of the bundle in use.")] = None,
    backend: Backend = None,
    html: Annotated[bool, typer.Option(help="Draw report.html, with its plots and gallery.")] = True,
    as_json: AsJson = False,
) -> None:
    """Grade labelled images and report accuracy, calibration, silent misses and workload."""
    from device import bundles
    from device.home import Home
    from device.triage import Table
    from models.bundle import Bundle
    from tools.dataset import read_manifest
    from tools.evaluate import report, summary, tables
    from tools.evaluate.cases import grade_all

    splits = [name.strip().lower() for names in split or () for name in names.split(",")]
    examples, home = report.select(read_manifest(manifest), splits), Home.locate()
    report.prepare(out)
    engine, table = _engine(home, Bundle.open(bundle) if bundle else bundles.active(home), backend), Table.load(home)
    table.check(engine.bundle.parts)
    with progress_bar("Grading") as progress:
        cases = grade_all(examples, engine, table, progress)
    with progress_bar("Reporting") as progress:
        figures = report.write(cases, engine, table, out, progress if html else None)
    print(summary.as_json(figures) if as_json else tables.markdown(figures, whole=False))
    for line in (*engine.notices, f"The whole report is {out / ('report.html' if html else 'report.md')}."):
        typer.echo(line, err=True)


@app.command()
def drift(
    days: Annotated[int, typer.Option(min=1, max=365, help="How many days count as recent.")] = 14,
    as_json: AsJson = False,
) -> None:
    """Compare recent captures with the bundle's reference and this site's own past."""
    from device import bundles
    from device.clinic import Clinic
    from device.home import Home
    from tools.drift.survey import survey

    home = Home.locate()
    with progress_bar("Reading the records"):
        found = survey(Clinic(home), bundles.active(home), days) if home.database.exists() else {}
    signals = [(modality, signal) for modality, signals in found.items() for signal in signals]
    changed = [signal for _, signal in signals if signal.state == "changed"]
    if as_json:
        rows = [{"modality": modality, **asdict(signal)} for modality, signal in signals]
        print(json.dumps({"drifted": bool(changed), "days": days, "signals": rows}))
        return
    show([(signal.state.replace("_", " "), modality, signal.name, str(signal)) for modality, signal in signals])
    states = {signal.state for _, signal in signals}
    quiet = "No drift where there are enough visits to tell." if "too_few" in states else "No drift."
    if "steady" not in states:
        quiet = f"There were too few visits in the last {days} days to tell."
    print("\n".join(dict.fromkeys(signal.advice for signal in changed)) or quiet)


@app.command()
def adapt(
    manifest: Annotated[Path | None, typer.Argument(help=MANIFEST)] = None,
    reviewed: Annotated[
        bool, typer.Option("--reviewed", help="Use the captures that specialists have judged.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Compare, and install nothing.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Go back to the models without adaptation.")] = False,
    backend: Backend = None,
    as_json: AsJson = False,
) -> None:
    """Refit the models to this site, and use the result unless it misses more. Exits 1 if it is refused."""
    if remove == bool(manifest or reviewed) or (remove and dry_run):
        raise typer.BadParameter("Give a manifest, --reviewed or both; or --remove alone.")
    from device import bundles
    from device.home import Home

    home = Home.locate()
    if remove:
        version = bundles.remove_overlay(home).manifest.version
        print(json.dumps({"version": version}) if as_json else f"Bundle {version} is in use, with no adaptation.")
        return
    from device.triage import Table
    from tools import adapt as adaptation
    from tools.evaluate import summary, tables
    from tools.evaluate.cases import grade_all

    for notice in bundles.notices(home):  # this would adapt the models that an update is waiting to replace
        typer.echo(notice, err=True)
    examples, read = adaptation.site_images(home, manifest, reviewed)
    if not examples:
        raise ToolError("No specialist has judged a capture that is still stored here. Give a manifest instead.")

    def grade(examples: Sequence["Example"], bundle: "Bundle") -> list["Case"]:
        with progress_bar("Grading") as progress:
            return grade_all(examples, _engine(home, bundle, backend), Table.load(home), progress, read)

    outcome = adaptation.adapt(home, examples, grade, install=not dry_run)
    if as_json:
        print(summary.as_json(outcome))
    else:
        for comparison in outcome.comparisons:
            print(tables.markdown_table(tables.side_by_side(comparison.modality, comparison.before, comparison.after)))
            print()
        print(outcome)
    raise typer.Exit(1 if outcome.refusals else 0)


def _engine(home: "Home", bundle: "Bundle", backend: str | None) -> "Engine":
    from device.settings import Settings
    from models.engine import Engine

    return Engine(bundle, backend or Settings.load(home).grading.backend, home.cache, parallel=True)


@contextmanager
def progress_bar(doing: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show(rows: Sequence[Sequence[str]]) -> None:
    """Each row starts with its state."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    styles = {"ok": "green", "steady": "green", "warning": "yellow", "failed": "bold red", "changed": "bold red"}
    table = Table.grid(padding=(0, 2))
    for state, *cells in rows:
        table.add_row(Text(state, styles.get(state, "dim")), *(Text(cell, overflow="fold") for cell in cells))
    Console().print(table)
