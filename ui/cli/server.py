"""The centre's commands. They act on its database, so the server need not be running."""

import os
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sync.errors import SyncError

if TYPE_CHECKING:
    from sync.server.centre import Centre

app = typer.Typer()
server = typer.Typer(help="Run the centre, where specialists answer flagged visits.", no_args_is_help=True)
app.add_typer(server, name="server")

Database = Annotated[
    str | None,
    typer.Option(envvar="RETRIAGE_DATABASE_URL", metavar="URL", help="postgresql://... Without it, a SQLite file."),
]


class Format(str, Enum):
    csv = "csv"
    fhir = "fhir"
    manifest = "manifest"


def _url(database: str | None) -> str:
    try:
        from sync.server.centre import default_folder, sqlite_url
    except ImportError as error:
        raise SyncError('The centre needs an extra. In the project\'s folder, run: pip install ".[server]"') from error
    os.umask(0o077)
    return database or sqlite_url(default_folder())


def _centre(database: str | None) -> "Centre":
    url = _url(database)
    from sync.server.centre import Centre

    return Centre(url)


@server.command()
def run(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8443,
    host: Annotated[str, typer.Option(help="Any address but loopback needs --cert and --key.")] = "127.0.0.1",
    cert: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="TLS certificate chain.")] = None,
    key: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="Its private key.")] = None,
    workers: Annotated[int, typer.Option(min=1, help="More than one needs PostgreSQL.")] = 1,
    webhook: Annotated[
        str | None, typer.Option(envvar="RETRIAGE_WEBHOOK_URL", metavar="URL", help="For alerts.")
    ] = None,
    database: Database = None,
) -> None:
    """Serve devices and the review pages."""
    url = _url(database)
    from sync.server.serve import serve

    serve(url, host, port, workers, cert, key, webhook)


@server.command()
def invite(
    site: str,
    days: Annotated[int, typer.Option(min=1, max=365, help="How long the code lasts.")] = 7,
    file: Annotated[Path | None, typer.Option(help="For a site with no link: write its enrolment here.")] = None,
    database: Database = None,
) -> None:
    """Print a one-time code with which a station joins SITE."""
    centre = _centre(database)
    from sync.server import access

    if file is None:
        typer.echo(access.invite(centre, site, days))
        return
    from sync.server import courier

    courier.invite(centre, site, file)
    typer.echo(f"At the station, run `retriage enrol --file {file.name}`. The file is a key: keep it safe.", err=True)


@server.command()
def devices(database: Database = None) -> None:
    """List the enrolled stations."""
    centre = _centre(database)
    from sync.server import fleet

    with centre.read() as db:
        for device in fleet.stations(db):
            seen = "revoked" if device.revoked else f"seen {device.last_contact:%Y-%m-%d %H:%M} UTC"
            typer.echo(f"{device.id[:8]}  {seen:25}  {device.name}")


@server.command()
def revoke(
    device: Annotated[str, typer.Argument(help="Its id, as `devices` lists it.")], database: Database = None
) -> None:
    """Shut out a lost or retired station. Its results stay."""
    centre = _centre(database)
    from sync.server import access

    typer.echo(f"Revoked {access.revoke(centre, device)[:8]}.")


@server.command()
def add_reviewer(name: str, database: Database = None) -> None:
    """Print a new, random password for NAME. Run it again to reset one."""
    centre = _centre(database)
    from sync.server import reviewers

    typer.echo(reviewers.add(centre, name))


@server.command()
def remove_reviewer(name: str, database: Database = None) -> None:
    """End a reviewer's access at once. Their verdicts stay."""
    centre = _centre(database)
    from sync.server import reviewers

    reviewers.remove(centre, name)
    typer.echo(f"Removed {name}.")


@server.command()
def reset_access(database: Database = None) -> None:
    """Cancel every unused code and remove every reviewer: for a restore that lost the `revoked` folder."""
    typer.confirm("No reviewer can log in until added again. Go on?", abort=True)
    centre = _centre(database)
    from sync.server import reviewers

    for name in reviewers.reset_access(centre):
        typer.echo(f"Removed {name}.")
    typer.echo("Cancelled the unused codes. Now check `retriage server devices`, and revoke any that must stay out.")


@server.command()
def certificate(hosts: Annotated[list[str], typer.Argument(help="The names or addresses that stations use.")]) -> None:
    """Make or renew a TLS certificate from the centre's own private authority."""
    _url(None)  # names the extra, if that is missing
    from sync.server.authority import issue
    from sync.server.centre import default_folder

    issue(folder := default_folder() / "tls", hosts)
    typer.echo(f"Serve with: --host 0.0.0.0 --cert {folder / 'server.pem'} --key {folder / 'server.key'}")
    typer.echo(f"Give stations and browsers a copy of {folder / 'ca.pem'}, and enrol with --ca ca.pem")


@server.command()
def publish(
    folder: Annotated[Path, typer.Argument(help="A bundle, as `train` writes it.")],
    file: Annotated[Path | None, typer.Option(help="Also write it here, for a USB stick.")] = None,
    database: Database = None,
) -> None:
    """Sign a bundle, and offer it to every station."""
    centre = _centre(database)
    from device import bundles, files
    from models.bundle import Bundle
    from sync.server import releases

    bundle = Bundle.open(folder)
    if missing := Bundle.open().parts.keys() - bundle.parts.keys():
        raise SyncError(f"That bundle has no {' or '.join(missing)} model, so stations would stop grading with it.")
    bundles.prove(bundle)  # a faulty bundle should not cost every station a download
    archive = releases.publish(centre, bundle)
    if file:
        files.write(file, archive)
    typer.echo(f"Published {bundle.manifest.version} ({bundle.hash[:16]}), {len(archive) / 1e6:.0f} MB.")


@server.command()
def new_key(database: Database = None) -> None:
    """Replace a lost or stolen key for signing bundles. Stations must enrol again to take updates."""
    typer.confirm("Every station will refuse model updates until it enrols again. Go on?", abort=True)
    _centre(database).replace_signing_key()
    typer.echo("Replaced the signing key. Enrol the stations again, then publish.")


@server.command()
def receive(
    results: Annotated[Path, typer.Argument(help="The file from `retriage sync --to`.")],
    answers: Annotated[Path, typer.Argument(help="Where to write the file for `retriage sync --from`.")],
    database: Database = None,
) -> None:
    """Store results that came by hand, and write the answer to carry back."""
    if answers.resolve() == results.resolve():
        raise typer.BadParameter("RESULTS and ANSWERS must be two files.")
    centre = _centre(database)
    from sync.server import courier

    typer.echo(f"Stored the results of {courier.receive(centre, results, answers).site_name}, and wrote {answers}.")


@server.command()
def export(
    kind: Annotated[Format, typer.Argument(metavar="csv|fhir|manifest")],
    out: Annotated[Path, typer.Argument(help="A file or, for a manifest, a new folder.")],
    database: Database = None,
) -> None:
    """Write results as CSV or FHIR, or reviewed images with a manifest for `train` and `evaluate`."""
    centre = _centre(database)
    from sync.server import exports

    typer.echo(f"Wrote {exports.save(centre, kind.value, out)}.")


@server.command()
def audit(last: Annotated[int, typer.Option(min=1, help="How many lines.")] = 100, database: Database = None) -> None:
    """Print who saw and did what, oldest first, in UTC."""
    centre = _centre(database)
    from sync.server.tables import audit as trail

    with centre.read() as db:
        for line in reversed(db.execute(trail.select().order_by(trail.c.id.desc()).limit(last)).all()):
            typer.echo(f"{line.at:%Y-%m-%d %H:%M:%S}\t{line.actor}\t{line.action}\t{line.subject}")
