"""Looking after a station's records and its referral table."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from device.errors import DeviceError

app = typer.Typer()
table = typer.Typer(help="Show, edit and sign off the referral table.")
app.add_typer(table, name="table")

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]


@app.command()
def backup(file: Annotated[Path, typer.Argument(help="A new file, or a folder to make one in.")]) -> None:
    """Write the records, images, keys and settings to one encrypted file."""
    from datetime import datetime

    from device.backup import back_up
    from device.home import Home
    from device.store import Store

    home = Home.locate()
    if not home.database.exists():
        raise DeviceError(f"There is no station in {home.root} to back up.")
    target = file / f"retriage-{datetime.now():%Y%m%d-%H%M%S}.backup" if file.is_dir() else file
    back_up(Store(home), target, _passphrase(twice=True))
    typer.echo(f"Backed up to {target}. Without the passphrase, nobody can read it.")


@app.command()
def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)], yes: Yes = False) -> None:
    """Bring a station back from a backup. Patients erased since stay erased."""
    from device import backup
    from device.home import Home

    home = Home.locate()
    if home.database.exists():
        _confirm(f"Set aside the records in {home.root}, and use the backup's?", yes)
    replaced = backup.restore(home, file, _passphrase(twice=False))
    typer.echo("Restored. `retriage import` the camera's exports since the backup to grade them again.")
    if replaced:
        typer.echo(f"The records that were here are in {replaced}. Delete that folder once you do not need them.")


@app.command()
def erase(
    patient_id: str,
    operator: Annotated[str, typer.Option(metavar="NAME", help="Who asks, for the audit trail.")] = "",
    yes: Yes = False,
) -> None:
    """Erase one patient for good: here now, and at the centre with the next sync."""
    from device.clinic import Clinic
    from device.erasure import erase_patient
    from device.home import Home
    from device.wording import count

    clinic = Clinic(Home.locate())
    _confirm(f"Erase every visit, image and letter of patient {patient_id.strip()}? This cannot be undone.", yes)
    erased = erase_patient(clinic.cases, patient_id, operator)
    typer.echo(f"Erased {count(erased, 'record')}. The centre erases its copy at the next sync.")


@table.callback(invoke_without_command=True)
def show(context: typer.Context) -> None:
    if context.invoked_subcommand:
        return
    from device.home import Home
    from device.triage import Table

    current = Table.load(Home.locate())
    rows = current.rows()
    width = max(len(what) for what, _, _ in rows)
    for what, urgency, basis in rows:
        typer.echo(f"{urgency:<11}{what:<{width}}  {basis}")
    typer.echo(f"Signed off by {current.signed.by} on {current.signed.on}." if current.signed else "Not signed off.")


@table.command()
def path() -> None:
    """Print the name of the clinic's own copy, to open in an editor."""
    from device.home import Home
    from device.triage import editable

    typer.echo(editable(Home.locate()))


@table.command()
def sign(clinician: str) -> None:
    """Sign off the table as it stands, in the responsible clinician's name."""
    from device import bundles, triage
    from device.home import Home

    home = Home.locate()
    triage.sign(home, clinician, covering=bundles.active(home).parts)
    typer.echo("Signed off. It applies to captures from now on.")


@table.command()
def reset(yes: Yes = False) -> None:
    """Go back to the table that Retriage ships with."""
    from device.home import Home

    _confirm("Discard the clinic's edits and sign-off?", yes)
    Home.locate().table.unlink(missing_ok=True)
    typer.echo("The shipped table is in use, and is not signed off.")


def _passphrase(twice: bool) -> str:
    if passphrase := os.environ.get("RETRIAGE_PASSPHRASE"):
        return passphrase
    if not sys.stdin.isatty():
        raise DeviceError("Set RETRIAGE_PASSPHRASE, or run this in a terminal to be asked for the passphrase.")
    return str(typer.prompt("Passphrase", hide_input=True, confirmation_prompt=twice))


def _confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise DeviceError(f"{question} Add --yes to go ahead.")
    typer.confirm(question, abort=True)
