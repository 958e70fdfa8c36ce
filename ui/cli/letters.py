"""Paper and spreadsheets."""

from datetime import date, datetime
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()
_DAY = ["%Y-%m-%d"]


@app.command()
def letter(
    patient_id: str,
    day: Annotated[datetime | None, typer.Option(formats=_DAY, help="The visit's day; else the latest.")] = None,
    out: Annotated[Path | None, typer.Option(exists=True, file_okay=False, help="A folder for copies.")] = None,
) -> None:
    """Make a patient's referral letter and slip, and print their paths."""
    from device.clinic import Clinic
    from device.errors import DeviceError
    from device.home import Home
    from device.letters.papers import make

    clinic = Clinic(Home.locate())
    visits = [visit for visit in clinic.worklist.of_patient(patient_id) if day is None or visit.day == day.date()]
    if not visits:
        raise DeviceError("No visit has that patient id" + (f" on {day.date()}." if day else "."))
    papers = make(clinic, visits[0].id)
    for path in papers.copy_to(out) if out else (papers.letter, papers.slip):
        typer.echo(path)
    if papers.warning:
        raise DeviceError(papers.warning)


@app.command()
def export(
    file: Annotated[Path, typer.Argument(dir_okay=False)],
    first: Annotated[datetime | None, typer.Option("--from", formats=_DAY, help="The first day.")] = None,
    last: Annotated[datetime | None, typer.Option("--to", formats=_DAY, help="The last day.")] = None,
) -> None:
    """Write visits to a CSV file, one row each. It holds patients' names."""
    from device.clinic import Clinic
    from device.export import write
    from device.home import Home

    if first and last and first > last:
        raise typer.BadParameter("--from is after --to.")
    worklist = Clinic(Home.locate()).worklist
    rows = write(worklist.between(first.date() if first else date.min, last.date() if last else date.max), file)
    typer.echo(f"Visits written to {file}: {rows}")
